//! Makes a profile from what the recorder prints at the end of an MPI run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use super::profile::{Flow, MAX_PROCESSES, MAX_STEPS, ProcessTimes, Profile, Step, senders};

const PREFIX: &str = "gridmoot: ";
/// A recording that is too long for a profile is cut down to this many evenly spaced stretches.
const STRETCHES: usize = 4;

/// Why a recording was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRecording {
    #[error("line {0} is damaged, or belongs to a second recording")]
    Line(usize),
    #[error("the recording is cut short")]
    CutShort,
    #[error(
        "the recorder cannot follow persistent requests or MPI_THREAD_MULTIPLE: profile this program by Open MPI's monitoring"
    )]
    Blind,
    #[error(
        "the recorder saw {sent} messages leave rank {from} for rank {to}, and {received} arrive: \
         pause it only while none is under way, or profile this program by Open MPI's monitoring"
    )]
    Unmatched { from: usize, to: usize, sent: u64, received: u64 },
}

#[derive(Default)]
struct Recording {
    processes: Vec<ProcessTimes>,
    /// By rank. A long run's last steps are missing.
    steps: Vec<Vec<Step>>,
    /// By rank, the steps of the whole run.
    lengths: Vec<u64>,
    messages: Vec<Flow>,
    /// By sender and receiver, the messages that each of them counted.
    counts: BTreeMap<(usize, usize), [u64; 2]>,
    is_blind: bool,
    is_whole: bool,
}

/// `None` if `text` holds no recording. Other lines are passed over.
pub fn recorded_profile(text: &str) -> Result<Option<Profile>, InvalidRecording> {
    let mut recording = Recording::default();
    for (index, line) in text.lines().enumerate() {
        let Some(words) = line.strip_prefix(PREFIX) else { continue };
        recording.read(&words.split_whitespace().collect::<Vec<_>>()).ok_or(InvalidRecording::Line(index + 1))?;
    }
    if recording.processes.is_empty() {
        return Ok(None);
    }
    recording.check()?;
    let steps = sample(recording.interleave());
    Ok(Some(Profile { processes: recording.processes, messages: recording.messages, steps }))
}

impl Recording {
    fn read(&mut self, words: &[&str]) -> Option<()> {
        let present = self.processes.len().checked_sub(1);
        let own = |rank: &str| rank.parse().ok().filter(|&rank| Some(rank) == present);
        match *words {
            ["process", rank, node, compute, blocked] => {
                (rank.parse() == Ok(self.processes.len()) && self.processes.len() <= MAX_PROCESSES).then_some(())?;
                let (compute_s, blocked_s) = (compute.parse().ok()?, Some(blocked.parse().ok()?));
                let node = if node == "-" { None } else { Some(node.parse().ok()?) };
                self.processes.push(ProcessTimes { node, compute_s, blocked_s });
                self.steps.push(Vec::new());
                self.lengths.push(0);
            }
            ["peer", rank, peer, sent, bytes, received] => {
                let (from, to, received) = (own(rank)?, peer.parse().ok()?, received.parse().ok()?);
                let flow = Flow { from, to, count: sent.parse().ok()?, bytes: bytes.parse().ok()? };
                self.counts.entry((from, to)).or_default()[0] = flow.count;
                self.counts.entry((to, from)).or_default()[1] = received;
                self.lengths[from] = self.lengths[from].checked_add(flow.count)?.checked_add(received)?;
                self.messages.extend((flow.count > 0).then_some(flow));
            }
            [kind @ ("to" | "from"), rank, peer, compute, ref bytes @ ..] => {
                let sent = if kind == "to" { Some(bytes.first()?.parse().ok()?) } else { None };
                let step = Step { rank: own(rank)?, compute_s: compute.parse().ok()?, peer: peer.parse().ok()?, sent };
                self.steps[step.rank].push(step);
            }
            ["blind", _] => self.is_blind = true,
            ["end", size] => self.is_whole = size.parse() == Ok(self.processes.len()),
            _ => {}
        }
        Some(())
    }

    fn check(&self) -> Result<(), InvalidRecording> {
        match self.counts.iter().find(|(_, [sent, received])| sent != received) {
            _ if !self.is_whole => Err(InvalidRecording::CutShort),
            _ if self.is_blind => Err(InvalidRecording::Blind),
            Some((&(from, to), &[sent, received])) => Err(InvalidRecording::Unmatched { from, to, sent, received }),
            None => Ok(()),
        }
    }

    /// One order in which each message is sent before it is received, and the processes keep abreast.
    /// It ends where the first process's recording breaks off.
    fn interleave(&self) -> Vec<Step> {
        let mut done = vec![0; self.steps.len()];
        // Positive numbers order as their bits do.
        let turn = |rank: usize, done: usize| Reverse(((done as f64 / self.lengths[rank] as f64).to_bits(), rank));
        let mut ready: BinaryHeap<_> = (0..done.len()).map(|rank| turn(rank, 0)).collect();
        let mut under_way: HashMap<(usize, usize), u64> = HashMap::new();
        let (mut awaited, mut order) = (HashMap::new(), Vec::new());
        while let Some(Reverse((_, rank))) = ready.pop() {
            let Some(&step) = self.steps[rank].get(done[rank]) else {
                if (done[rank] as u64) < self.lengths[rank] { break } else { continue }
            };
            let count = under_way.entry(step.way()).or_default();
            match step.sent {
                Some(_) => {
                    *count += 1;
                    ready.extend(awaited.remove(&step.way()));
                }
                None if *count > 0 => *count -= 1,
                None => {
                    awaited.insert(step.way(), turn(rank, done[rank]));
                    continue;
                }
            }
            order.push(step);
            done[rank] += 1;
            ready.push(turn(rank, done[rank]));
        }
        order
    }
}

/// At most [`MAX_STEPS`]: those of the messages that are both sent and received within one stretch.
fn sample(steps: Vec<Step>) -> Vec<Step> {
    let (period, length) = match steps.len() > MAX_STEPS {
        true => (steps.len().div_ceil(STRETCHES), MAX_STEPS / STRETCHES),
        false => (MAX_STEPS, MAX_STEPS),
    };
    let stretch = |index: usize| {
        (index % period).checked_sub((period - length) / 2).filter(|&at| at < length).map(|_| index / period)
    };
    let mut is_kept = vec![false; steps.len()];
    for (receive, send) in senders(&steps).into_iter().enumerate() {
        if let Some(send) = send.filter(|&send| stretch(send).is_some() && stretch(send) == stretch(receive)) {
            (is_kept[send], is_kept[receive]) = (true, true);
        }
    }
    steps.into_iter().zip(is_kept).filter_map(|(step, is_kept)| is_kept.then_some(step)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rank 1 only sends and rank 0 only receives, and the first `recorded` messages have their steps.
    fn stream(messages: usize, recorded: usize) -> String {
        let steps = |line: &str| format!("gridmoot: {line}\n").repeat(recorded);
        format!(
            "its own line\ngridmoot: process 0 n1 1.5 2\r\ngridmoot: peer 0 1 0 0 {messages}\n{}\
             gridmoot: process 1 n2 3 0\ngridmoot: peer 1 0 {messages} 80 0\n{}gridmoot: end 2\n",
            steps("from 0 1 1e-06"),
            steps("to 1 0 0.25 8")
        )
    }

    #[test]
    fn each_message_is_sent_before_it_is_received() {
        let profile = recorded_profile(&stream(2, 2)).unwrap().unwrap();
        assert_eq!(profile.validate(), Ok(()));
        assert_eq!(profile.steps.iter().map(|step| step.rank).collect::<Vec<_>>(), [1, 0, 1, 0]);
        assert_eq!(profile.steps[0], Step { rank: 1, compute_s: 0.25, peer: 0, sent: Some(8) });
        assert_eq!(profile.messages, [Flow { from: 1, to: 0, count: 2, bytes: 80 }]);
        assert_eq!(recorded_profile("its own line"), Ok(None));
    }

    #[test]
    fn a_long_run_is_cut_down_to_whole_messages() {
        let profile = recorded_profile(&stream(9_000_000, MAX_STEPS / 2 + 1_001)).unwrap().unwrap();
        assert_eq!(profile.validate(), Ok(()));
        assert!((MAX_STEPS - 2 * STRETCHES..=MAX_STEPS).contains(&profile.steps.len()), "{}", profile.steps.len());
    }

    #[test]
    fn a_recording_with_gaps_is_refused() {
        let text = stream(2, 2);
        let refusal = |from, to| recorded_profile(&text.replace(from, to)).unwrap_err();
        assert_eq!(refusal("gridmoot: end 2", ""), InvalidRecording::CutShort);
        assert_eq!(refusal("its own line", "gridmoot: blind 0"), InvalidRecording::Blind);
        assert_eq!(refusal("0 0 2", "0 0 1"), InvalidRecording::Unmatched { from: 1, to: 0, sent: 2, received: 1 });
        assert_eq!(refusal("from 0 1", "from 7 1"), InvalidRecording::Line(4));
        assert_eq!(recorded_profile(&text.repeat(2)), Err(InvalidRecording::Line(12)));
    }
}
