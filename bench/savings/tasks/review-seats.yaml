request: Review the seat booking before we ship it.
brief: >-
  We are moving seat booking to a new module. booking.js takes the payment and records the sale, through the small
  data layer in events.js. It will run in four server processes on one database, and a popular event sells out in
  seconds. A charge takes about a second and throws if the card is declined. We must never sell more seats than an
  event has, nor charge someone who gets no seat.
files:
  booking.js: |
    const events = require('./events');

    exports.book = async (db, payments, event, buyer) => {
      const left = await events.seatsLeft(db, event);
      if (left < 1) return 'sold out';
      await payments.charge(buyer, event);
      await events.setSeatsLeft(db, event, left - 1);
      return 'booked';
    };
  events.js: |
    exports.seatsLeft = async (db, id) => (await db.query('SELECT seats FROM events WHERE id = $1', [id])).rows[0].seats;

    exports.setSeatsLeft = (db, id, seats) => db.query('UPDATE events SET seats = $2 WHERE id = $1', [id, seats]);
finds: ['booking\.js|seatsLeft', '\brace|atomic|concurren|lost update']
report: "book in booking.js has a race: two buyers read the same count, and both get the last seat. Take the seat in one conditional UPDATE before the charge."
