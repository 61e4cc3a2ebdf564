//! The indices of an array's elements, and their text form.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;

use crate::limits::ARRAY_ELEMENTS;

/// Distinct indices, as in `3,7-9,10-100:10`. Iteration uses them up, in the order written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Indices(VecDeque<Stride>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stride {
    first: u32,
    last: u32,
    step: u32,
}

/// Why a text is not a list of indices.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadIndices {
    #[error("{0:?} is not an index or a rising range; write them as 3,7-9,10-100:10")]
    Malformed(String),
    #[error("the largest index is {ARRAY_ELEMENTS}, and there may be {ARRAY_ELEMENTS} of them")]
    TooLarge,
    #[error("{0} is given twice")]
    Repeated(u32),
}

impl Stride {
    fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| text.trim().parse().ok();
        let (range, step) = text.split_once(':').unwrap_or((text, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let stride = Self { first: number(first)?, last: number(last)?, step: number(step)? };
        (stride.first <= stride.last && stride.step > 0).then_some(stride)
    }
}

impl FromStr for Indices {
    type Err = BadIndices;

    fn from_str(text: &str) -> Result<Self, BadIndices> {
        let stride = |part: &str| Stride::parse(part).ok_or_else(|| BadIndices::Malformed(format!("{part:.40}")));
        let indices = Self(text.split(',').map(stride).collect::<Result<_, _>>()?);
        if indices.0.iter().any(|stride| stride.last > ARRAY_ELEMENTS) {
            return Err(BadIndices::TooLarge);
        }
        if let Some(index) = indices.repeated() {
            return Err(BadIndices::Repeated(index));
        }
        if indices.total() > ARRAY_ELEMENTS { Err(BadIndices::TooLarge) } else { Ok(indices) }
    }
}

impl Indices {
    /// From 0 to `last`.
    pub(super) fn up_to(last: u32) -> Self {
        Self([Stride { first: 0, last, step: 1 }].into())
    }

    /// The first index that comes twice. Only ranges that reach into each other need walking.
    fn repeated(&self) -> Option<u32> {
        let mut strides = Vec::from(self.0.clone());
        strides.sort_unstable_by_key(|stride| stride.first);
        if strides.is_sorted_by(|lower, higher| lower.last < higher.first) {
            return None;
        }
        // A bit for each index, as a workflow may have this done for each of its tasks.
        let mut seen = vec![0_u8; ARRAY_ELEMENTS as usize / 8 + 1];
        self.clone().find(|&index| {
            let (byte, bit) = (&mut seen[index as usize / 8], 1 << (index % 8));
            std::mem::replace(byte, *byte | bit) & bit != 0
        })
    }

    /// How many are left.
    pub fn total(&self) -> u32 {
        self.0.iter().map(|stride| (stride.last - stride.first) / stride.step + 1).sum()
    }
}

impl Iterator for Indices {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        let stride = self.0.front_mut()?;
        let index = stride.first;
        if stride.last - index < stride.step {
            self.0.pop_front();
        } else {
            stride.first += stride.step;
        }
        Some(index)
    }
}

impl FromIterator<u32> for Indices {
    fn from_iter<I: IntoIterator<Item = u32>>(indices: I) -> Self {
        let mut strides = VecDeque::<Stride>::new();
        for index in indices {
            match strides.back_mut() {
                Some(stride) if stride.last + 1 == index => stride.last = index,
                _ => strides.push_back(Stride { first: index, last: index, step: 1 }),
            }
        }
        Self(strides)
    }
}

impl fmt::Display for Indices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, &Stride { first, last, step })| {
            let comma = if position == 0 { "" } else { "," };
            match (last - first, step) {
                (0, _) => write!(f, "{comma}{first}"),
                (_, 1) => write!(f, "{comma}{first}-{last}"),
                _ => write!(f, "{comma}{first}-{last}:{step}"),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_are_read_counted_and_written() {
        let indices: Indices = "30, 7-9,10-25:10".parse().unwrap();
        assert_eq!((indices.total(), indices.to_string().as_str()), (6, "30,7-9,10-25:10"));
        assert_eq!(indices.clone().collect::<Vec<_>>(), [30, 7, 8, 9, 10, 20]);
        assert_eq!(indices.collect::<Indices>().to_string(), "30,7-10,20");
    }

    #[test]
    fn bad_indices_are_refused_with_their_cause() {
        let error = |text: &str| text.parse::<Indices>().unwrap_err();
        for text in ["", "9-3", "1-5:0", "-1", "a"] {
            assert_eq!(error(text), BadIndices::Malformed(text.into()));
        }
        assert_eq!("1-9:2,2-8:2".parse::<Indices>().unwrap().total(), 9);
        assert_eq!(error("1-5,4"), BadIndices::Repeated(4));
        assert_eq!([error("0-1000000"), error("5-4000000000")], [BadIndices::TooLarge, BadIndices::TooLarge]);
    }
}
