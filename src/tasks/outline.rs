//! Laying out rows as a tree.

use std::collections::{HashMap, HashSet};

use super::TaskRow;

/// Each row with its depth, followed by those under it. One whose parent is not among the rows is
/// at depth 0.
pub fn outline(rows: &[TaskRow]) -> Vec<(usize, &TaskRow)> {
    let listed: HashSet<_> = rows.iter().map(|row| row.task_id).collect();
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for row in rows {
        children
            .entry(row.parent_id.filter(|parent| listed.contains(parent)))
            .or_default()
            .push(row);
    }
    let mut under = |parent, depth| {
        children
            .remove(&parent)
            .into_iter()
            .flatten()
            .rev()
            .map(move |row| (depth, row))
    };
    let mut lines = Vec::with_capacity(rows.len());
    let mut pending: Vec<_> = under(None, 0).collect();
    while let Some((depth, row)) = pending.pop() {
        lines.push((depth, row));
        pending.extend(under(Some(row.task_id), depth + 1));
    }
    lines
}
