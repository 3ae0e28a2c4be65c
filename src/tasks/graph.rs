//! What waits for what: a task for its dependencies, a parent for its children. No walk here
//! recurses.

use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};
use std::fmt;

use super::TaskId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Link {
    Dependency,
    Child,
}

/// Pairs in order of their first task.
struct Edges(Vec<(TaskId, TaskId)>);

impl Edges {
    fn new(mut pairs: Vec<(TaskId, TaskId)>) -> Self {
        pairs.sort_by_key(|(from, _)| *from);
        Self(pairs)
    }

    fn leaving(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        let first = self.0.partition_point(|(from, _)| *from < id);
        self.0[first..]
            .iter()
            .take_while(move |(from, _)| *from == id)
            .map(|(_, to)| *to)
    }
}

/// The links between a project's tasks.
pub struct Graph {
    dependencies: Edges,
    children: Edges,
}

impl Graph {
    pub fn new(dependencies: Vec<(TaskId, TaskId)>, children: Vec<(TaskId, TaskId)>) -> Self {
        Self {
            dependencies: Edges::new(dependencies),
            children: Edges::new(children),
        }
    }

    /// The shortest way in which a task waits for itself.
    pub fn cycle_through(&self, start: TaskId) -> Option<Cycle> {
        let mut reached_from = HashMap::new();
        let mut queue = VecDeque::from([start]);
        while !reached_from.contains_key(&start) {
            let id = queue.pop_front()?;
            let dependencies = self
                .dependencies
                .leaving(id)
                .map(|next| (Link::Dependency, next));
            let children = self.children.leaving(id).map(|next| (Link::Child, next));
            for (link, next) in dependencies.chain(children) {
                if let Entry::Vacant(entry) = reached_from.entry(next) {
                    entry.insert((id, link));
                    queue.push_back(next);
                }
            }
        }
        let back = |(id, _): &(TaskId, Link)| (*id != start).then(|| reached_from[id]);
        let mut steps: Vec<_> = std::iter::successors(Some(reached_from[&start]), back).collect();
        steps.reverse();
        Some(Cycle(steps))
    }

    /// How many levels of tasks are under one that is in no cycle.
    pub fn levels_below(&self, id: TaskId) -> usize {
        let mut level: Vec<_> = self.children.leaving(id).collect();
        let mut count = 0;
        while !level.is_empty() {
            count += 1;
            level = level
                .iter()
                .flat_map(|id| self.children.leaving(*id))
                .collect();
        }
        count
    }
}

/// A ring of tasks, each with its link to the next. The last one's leads to the first.
pub struct Cycle(Vec<(TaskId, Link)>);

impl fmt::Display for Cycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const AT_EACH_END: usize = 4;
        let name = |(id, link): &(TaskId, Link)| match link {
            Link::Dependency => format!("{id} -> "),
            Link::Child => format!("{id} -> its child "),
        };
        let names = |steps: &[(TaskId, Link)]| steps.iter().map(name).collect::<String>();
        let steps = &self.0;
        let (start, _) = steps[0];
        match steps.len().saturating_sub(2 * AT_EACH_END) {
            0 | 1 => write!(f, "{}{start}", names(steps)),
            more => {
                let first = names(&steps[..AT_EACH_END]);
                let last = names(&steps[AT_EACH_END + more..]);
                write!(f, "{first}({more} more) -> {last}{start}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Pairs<'a> = &'a [(u32, u32)];

    fn graph(dependencies: Pairs<'_>, children: Pairs<'_>) -> Graph {
        let edges = |pairs: Pairs<'_>| {
            pairs
                .iter()
                .map(|&(from, to)| (TaskId(from), TaskId(to)))
                .collect()
        };
        Graph::new(edges(dependencies), edges(children))
    }

    #[test]
    fn the_shortest_cycle_is_shown() {
        let cases: [(Pairs<'_>, Pairs<'_>, Option<&str>); 6] = [
            (&[(1, 2), (1, 3), (2, 4), (3, 4)], &[], None),
            (&[(1, 2)], &[(1, 2)], None),
            (&[(1, 1)], &[], Some("task-1 -> task-1")),
            (
                &[(3, 1), (1, 2), (2, 3), (1, 3)],
                &[],
                Some("task-1 -> task-3 -> task-1"),
            ),
            (
                &[(1, 3)],
                &[(3, 2), (2, 1)],
                Some("task-1 -> task-3 -> its child task-2 -> its child task-1"),
            ),
            (
                &[],
                &[(1, 2), (2, 1)],
                Some("task-1 -> its child task-2 -> its child task-1"),
            ),
        ];
        for (dependencies, children, shown) in cases {
            let cycle = graph(dependencies, children).cycle_through(TaskId(1));
            assert_eq!(cycle.map(|cycle| cycle.to_string()).as_deref(), shown);
        }
    }

    #[test]
    fn a_long_cycle_is_shortened() {
        let ring: Vec<_> = (1..=50_000).map(|id| (id, id % 50_000 + 1)).collect();

        assert_eq!(
            graph(&ring, &[])
                .cycle_through(TaskId(1))
                .unwrap()
                .to_string(),
            "task-1 -> task-2 -> task-3 -> task-4 -> (49992 more) -> \
             task-49997 -> task-49998 -> task-49999 -> task-50000 -> task-1"
        );
    }
}
