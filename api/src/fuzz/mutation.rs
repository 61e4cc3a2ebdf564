//! Damages good input in seeded ways, to show that a parser refuses or reads it and never panics or hangs.
//! Each crate's tests include this file. `GRIDMOOT_FUZZ_FACTOR=1000` makes them try that many times more cases.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

const NUMBERS: &str = "0 1 -1 2 255 65536 999999 1000001 2147483647 2147483648 4294967295 4294967296 9999999999999 \
    9223372036854775807 -9223372036854775808 18446744073709551615 99999999999999999999999 0.5 1e-300 1e38 1e308 NaN inf";
const MARKS: &str = " \t\n\r\0\"'\\|,;:=+-*/%#@.[](){}<>é\u{2003}\u{feff}🦀";

/// Damaged copies of `samples`. If the test panics while one is in use, it is printed.
pub fn mutants<'a>(samples: &'a [&str], cases: usize) -> impl Iterator<Item = Mutant> + 'a {
    let factor = std::env::var("GRIDMOOT_FUZZ_FACTOR").map_or(1, |factor| factor.parse().unwrap());
    (0..cases * factor).map(move |case| {
        let (mut dice, mut text) = (Dice(DefaultHasher::new()), samples[case % samples.len()].to_owned());
        dice.0.write_usize(case);
        (0..=dice.below(4)).for_each(|_| dice.damage(&mut text));
        Mutant { case, text }
    })
}

pub struct Mutant {
    case: usize,
    pub text: String,
}

impl Drop for Mutant {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("case {}:\n{:.3000}", self.case, self.text);
        }
    }
}

struct Dice(DefaultHasher);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0.write_u8(0);
        self.0.finish() as usize % bound.max(1)
    }

    fn one_of<T>(&mut self, choices: impl Iterator<Item = T> + Clone) -> Option<T> {
        choices.clone().nth(self.below(choices.count()))
    }

    /// A run of letters that all pass `test`.
    fn run(&mut self, text: &str, test: fn(char) -> bool) -> Range<usize> {
        let run = self.one_of(text.split(|letter| !test(letter)).filter(|run| !run.is_empty()));
        let start = run.map_or(0, |run| run.as_ptr().addr() - text.as_ptr().addr());
        start..start + run.map_or(0, str::len)
    }

    fn damage(&mut self, text: &mut String) {
        let start = text.floor_char_boundary(self.below(text.len()));
        let span = start..text.floor_char_boundary(start + self.below(12));
        let word = |dice: &mut Self| dice.run(text, char::is_alphanumeric);
        let (place, new) = match self.below(12) {
            0 => (start..start, self.one_of(MARKS.chars()).unwrap().to_string()),
            1 => (span, String::new()),
            2 => (span.clone(), text[span].repeat(1 << self.below(11))),
            3 => (start..text.len(), String::new()),
            4 => (word(self), text[word(self)].to_owned()),
            5 => (0..0, text[self.run(text, |letter| letter != '\n')].to_owned() + "\n"),
            _ => (self.run(text, |letter| letter.is_ascii_digit()), self.one_of(NUMBERS.split(' ')).unwrap().into()),
        };
        text.replace_range(place, &new);
    }
}
