//! An ordered set of waiting jobs that finds the first one small enough for a gap without visiting the rest.
//! It is a treap in which each node knows the least that any job below it asks for.

use gridmoot_api::Seconds;

use super::waiting::Turn;
use crate::timeline::Amount;

/// The room that a job takes on a timeline.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub need: Amount,
    /// As planned, and at most.
    pub duration: Seconds,
    pub walltime: Seconds,
}

impl Size {
    fn least(self, other: Self) -> Self {
        Self {
            need: self.need.least(other.need),
            duration: self.duration.min(other.duration),
            walltime: self.walltime.min(other.walltime),
        }
    }
}

#[derive(Default)]
pub struct Tree(Option<Box<Node>>);

struct Node {
    turn: Turn,
    size: Size,
    least: Size,
    left: Tree,
    right: Tree,
}

impl Node {
    /// Scrambled arrival numbers keep the tree balanced with no random state.
    fn priority(&self) -> u64 {
        let mixed = self.turn.place.arrival.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
    }

    fn refresh(&mut self) {
        let children = [&self.left, &self.right].into_iter().flat_map(|side| &side.0);
        self.least = children.fold(self.size, |least, child| least.least(child.least));
    }

    fn into_tree(mut self: Box<Self>) -> Tree {
        self.refresh();
        Tree(Some(self))
    }
}

impl Tree {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn insert(&mut self, turn: Turn, size: Size) {
        let node = Node { turn, size, least: size, left: Self(None), right: Self(None) };
        let (before, after) = std::mem::take(self).split(turn);
        *self = before.join(Self(Some(Box::new(node)))).join(after);
    }

    pub fn remove(&mut self, turn: Turn) {
        let Some(node) = &mut self.0 else { return };
        if turn == node.turn {
            *self = std::mem::take(&mut node.left).join(std::mem::take(&mut node.right));
        } else {
            if turn < node.turn { &mut node.left } else { &mut node.right }.remove(turn);
            node.refresh();
        }
    }

    /// The first job past `after` that `fits`, which must accept anything smaller than a size it accepts.
    pub fn first(&self, after: Option<Turn>, fits: &impl Fn(Size) -> bool) -> Option<Turn> {
        let node = self.0.as_ref().filter(|node| fits(node.least))?;
        if Some(node.turn) <= after {
            return node.right.first(after, fits);
        }
        (node.left.first(after, fits))
            .or_else(|| fits(node.size).then_some(node.turn))
            .or_else(|| node.right.first(after, fits))
    }

    fn split(self, at: Turn) -> (Self, Self) {
        let Some(mut node) = self.0 else { return (Self(None), Self(None)) };
        if node.turn < at {
            let (before, after) = std::mem::take(&mut node.right).split(at);
            node.right = before;
            (node.into_tree(), after)
        } else {
            let (before, after) = std::mem::take(&mut node.left).split(at);
            node.left = after;
            (before, node.into_tree())
        }
    }

    fn join(self, later: Self) -> Self {
        match (self.0, later.0) {
            (Some(mut first), Some(second)) if first.priority() >= second.priority() => {
                first.right = std::mem::take(&mut first.right).join(Self(Some(second)));
                first.into_tree()
            }
            (Some(first), Some(mut second)) => {
                second.left = Self(Some(first)).join(std::mem::take(&mut second.left));
                second.into_tree()
            }
            (first, second) => Self(first.or(second)),
        }
    }
}
