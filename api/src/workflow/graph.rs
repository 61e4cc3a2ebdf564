//! The shape of a workflow: which tasks, by position, wait for which.

use serde::{Deserialize, Serialize};

/// A graph without cycles. It is stored as each task's parents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Vec<usize>>", into = "Vec<Vec<usize>>")]
pub struct Graph {
    parents: Vec<Vec<usize>>,
    children: Vec<Vec<usize>>,
    order: Vec<usize>,
}

/// Each of these tasks waits for the next, and the last for the first.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the tasks wait for each other in a cycle")]
pub struct Cycle(pub Vec<usize>);

impl Cycle {
    /// As in `a waits for b, which waits for a`. The middle of a long cycle is left out.
    pub fn describe<'a>(&self, name: impl Fn(usize) -> &'a str) -> String {
        const SHOWN: usize = 12;
        let mut names: Vec<String> = self.0.iter().take(SHOWN).map(|&task| name(task).into()).collect();
        if self.0.len() > SHOWN {
            names.push(format!("a chain of {} more", self.0.len() - SHOWN));
        }
        names.push(name(self.0[0]).into());
        format!("there is a cycle: {} waits for {}", names[0], names[1..].join(", which waits for "))
    }
}

impl TryFrom<Vec<Vec<usize>>> for Graph {
    type Error = Cycle;

    /// Every parent must be a position in the list.
    fn try_from(mut parents: Vec<Vec<usize>>) -> Result<Self, Cycle> {
        let mut children = vec![Vec::new(); parents.len()];
        for (task, parents) in parents.iter_mut().enumerate() {
            parents.sort_unstable();
            parents.dedup();
            parents.iter().for_each(|&parent| children[parent].push(task));
        }
        let mut unmet: Vec<usize> = parents.iter().map(Vec::len).collect();
        let mut order: Vec<usize> = (0..parents.len()).filter(|&task| unmet[task] == 0).collect();
        let mut next = 0;
        while let Some(&task) = order.get(next) {
            next += 1;
            for &child in &children[task] {
                unmet[child] -= 1;
                if unmet[child] == 0 {
                    order.push(child);
                }
            }
        }
        match unmet.iter().position(|&unmet| unmet > 0) {
            None => Ok(Self { parents, children, order }),
            Some(stuck) => Err(cycle_above(stuck, &parents, &unmet)),
        }
    }
}

/// A task that is stuck has a parent that is, so a walk up such parents must come round.
fn cycle_above(mut task: usize, parents: &[Vec<usize>], unmet: &[usize]) -> Cycle {
    let (mut walk, mut met_at) = (Vec::new(), vec![None; parents.len()]);
    loop {
        if let Some(step) = met_at[task].replace(walk.len()) {
            return Cycle(walk.split_off(step));
        }
        walk.push(task);
        task = *parents[task].iter().find(|&&parent| unmet[parent] > 0).expect("it is stuck");
    }
}

impl From<Graph> for Vec<Vec<usize>> {
    fn from(graph: Graph) -> Self {
        graph.parents
    }
}

impl Graph {
    pub fn parents(&self, task: usize) -> &[usize] {
        &self.parents[task]
    }

    pub fn children(&self, task: usize) -> &[usize] {
        &self.children[task]
    }

    /// Every task, each after its parents.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// The chain that leads to the task that ends last, through the parent of each that ends last.
    pub fn critical_path<T: Ord>(&self, end: impl Fn(usize) -> T) -> Vec<usize> {
        let latest = |tasks: &[usize]| tasks.iter().copied().max_by_key(|&task| end(task));
        let mut path: Vec<_> = std::iter::successors(latest(&self.order), |&task| latest(self.parents(task))).collect();
        path.reverse();
        path
    }
}
