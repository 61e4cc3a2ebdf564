//! Questions and commands for nodes. Each goes down with one heartbeat's answer, so none is carried out twice.

use std::time::Duration;

use futures_util::future::join_all;
use gridmoot_api::cluster::{EXEC_TIMEOUT_S, Exec, ExecOutcome, FromNode, Processes};
use gridmoot_api::name::{NodeName, UserName};
use gridmoot_api::problem::FieldError;
use gridmoot_node::agent::protocol::{Answer, Task};
use gridmoot_platform::http::HttpError;
use gridmoot_policy::cluster::NodeIndex;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::Cluster;

/// For a task to reach its node, and the answer to come back.
pub const ROUND_TRIP: Duration = Duration::from_secs(20);

/// A task whose answer is awaited.
pub struct Pending {
    id: Uuid,
    unsent: Option<Task>,
    asker: oneshot::Sender<Answer>,
}

impl Pending {
    /// A task that nobody waits for any more stays unsent.
    pub fn send(&mut self) -> Option<(Uuid, Task)> {
        Some((self.id, self.unsent.take().filter(|_| !self.asker.is_closed())?))
    }
}

impl Cluster {
    pub(super) async fn ask(&self, node: NodeIndex, task: Task, patience: Duration) -> Answer {
        let (asker, answer) = oneshot::channel();
        {
            let member = &mut self.state().members[node];
            if !member.is_calling() {
                return Answer::Failed(format!("the node is {}", member.state));
            }
            member.tasks.retain(|pending| !pending.asker.is_closed());
            member.tasks.push(Pending { id: Uuid::new_v4(), unsent: Some(task), asker });
            member.news.notify_one();
        }
        let answer = tokio::time::timeout(patience, answer).await.ok().and_then(Result::ok);
        answer.unwrap_or_else(|| Answer::Failed("the node did not answer".into()))
    }

    pub(super) fn take_answer(&self, node: NodeIndex, id: Uuid, answer: Answer) {
        let tasks = &mut self.state().members[node].tasks;
        if let Some(pending) = tasks.extract_if(.., |pending| pending.id == id).next() {
            pending.asker.send(answer).ok();
        }
    }

    async fn ask_each(&self, nodes: Vec<NodeIndex>, task: &Task, patience: Duration) -> Vec<(NodeName, Answer)> {
        let ask = |node| async move {
            let answer = self.ask(node, task.clone(), patience).await;
            (self.state().members[node].record.name.clone(), answer)
        };
        join_all(nodes.into_iter().map(ask)).await
    }

    pub(super) async fn exec(&self, operator: UserName, exec: Exec) -> Result<Vec<FromNode<ExecOutcome>>, HttpError> {
        let Exec { nodes: names, command, timeout_s } = exec;
        if !(1..=EXEC_TIMEOUT_S).contains(&timeout_s) {
            return Err(FieldError::new("timeout_s", format!("must be from 1 to {EXEC_TIMEOUT_S} seconds")).into());
        }
        let nodes = self.state().select(&names)?;
        self.audit(operator, format!("exec on {}: {command:?}", super::changes::listed(&names))).await?;
        let patience = Duration::from_secs(timeout_s.into()) + ROUND_TRIP;
        let outcome = |answer| match answer {
            Answer::Exec(outcome) => outcome,
            other => ExecOutcome { error: Some(cause_of(other)), ..ExecOutcome::default() },
        };
        let answers = self.ask_each(nodes, &Task::Exec { command, timeout_s }, patience).await;
        Ok(answers.into_iter().map(|(node, answer)| FromNode { node, answer: outcome(answer) }).collect())
    }

    pub(super) async fn processes(&self) -> Processes {
        let busy = {
            let state = self.state();
            state.names.values().copied().filter(|&node| !state.members[node].jobs.is_empty()).collect()
        };
        let mut all = Processes::default();
        for (node, answer) in self.ask_each(busy, &Task::Processes, ROUND_TRIP).await {
            match answer {
                Answer::Processes(found) => {
                    all.processes.extend(found.into_iter().map(|answer| FromNode { node: node.clone(), answer }))
                }
                _ => all.unanswered.push(node),
            }
        }
        all
    }
}

/// Why an answer is not the one that was wanted.
pub fn cause_of(answer: Answer) -> String {
    match answer {
        Answer::Failed(cause) => cause,
        _ => "the node answered another question".into(),
    }
}
