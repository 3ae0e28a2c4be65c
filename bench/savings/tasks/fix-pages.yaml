request: The order list never shows its last few orders. Fix it.
brief: >-
  The order list loses its last rows: with 23 orders and 10 to a page, the footer offers two pages, so three orders
  cannot be reached. With exactly 20 orders it is right. The paging arithmetic is in pages.js, and orders.js builds
  the view from it. Pages are numbered from 1, an empty list still has one page, and a page number beyond the end
  should go on giving the last page. Other lists use pages.js too, so fix it there and not in the view.
files:
  orders.js: |
    const { pageCount, page } = require('./pages');

    exports.view = (orders, number, size = 10) => ({
      rows: page(orders, number, size).map((order) => `#${order.id}`),
      footer: `page ${number} of ${pageCount(orders.length, size)}`,
    });
  pages.js: |
    const pageCount = (total, size) => Math.max(1, Math.floor(total / size));

    function page(items, number, size) {
      const start = (Math.min(number, pageCount(items.length, size)) - 1) * size;
      return items.slice(start, start + size);
    }

    module.exports = { pageCount, page };
fix:
  edit: { file_path: pages.js, old_string: Math.floor, new_string: Math.ceil }
  test: |
    const orders = (length) => Array.from({ length }, (_, id) => ({ id }));
    const { view } = require('./orders');
    assert.deepEqual(view(orders(23), 3), { rows: ['#20', '#21', '#22'], footer: 'page 3 of 3' });
    assert.equal(view(orders(20), 1).footer, 'page 1 of 2');
    assert.equal(view([], 1).footer, 'page 1 of 1');
report: pageCount in pages.js rounded down, which dropped a partial last page. It now rounds up, and the test passes.
