//! Workflows as people read them.

use std::collections::BTreeSet;

use chrono::Utc;
use comfy_table::Cell;
use gridmoot_api::job::JobState;
use gridmoot_api::workflow::{Task, Workflow, WorkflowHead};

use crate::member::state_cell;
use crate::output;

/// Tasks listed without `--all`.
const TASKS_SHOWN: usize = 40;
/// Names shown at each end of a long list.
const END_NAMES: usize = 4;

pub fn list(workflows: &[WorkflowHead]) -> String {
    if workflows.is_empty() {
        return "No workflows. To submit one: gridmoot workflow submit FILE".into();
    }
    let row = |head: &WorkflowHead| {
        [
            Cell::new(head.id),
            state_cell(head.state),
            format!("{}/{}", head.counts.succeeded, head.counts.total()).into(),
            output::elapsed(head.submitted_at, head.ended_at).into(),
            head.user.to_string().into(),
            output::or_dash(head.name.as_deref().map(output::inert)).into(),
        ]
    };
    output::table(&["ID", "STATE", "SUCCEEDED", "TIME", "USER", "NAME"], workflows.iter().map(row))
}

pub fn status(workflow: &Workflow, all: bool) -> String {
    let head = &workflow.head;
    let cancelling = if head.cancel_requested && !head.state.is_final() { "; being cancelled" } else { "" };
    let expected = |at| format!("{}, in {}", output::moment(at), output::elapsed(Utc::now(), Some(at)));
    let ended = |at| format!("{}, after {}", output::moment(at), output::elapsed(head.submitted_at, Some(at)));
    let facts = [
        ("Name", head.name.as_deref().map(output::inert)),
        ("Tasks", Some(format!("{}{cancelling}", head.counts))),
        ("Owner", Some(format!("{} of {}", head.user, head.vo))),
        ("Policy", Some(head.policy.to_string())),
        ("Submitted", Some(output::moment(head.submitted_at))),
        ("Expected finish", workflow.expected_finish.map(expected)),
        ("Ended", head.ended_at.map(ended)),
        ("Critical path", Some(names(&workflow.critical_path, " → "))),
    ];
    let known = facts.into_iter().filter_map(|(title, fact)| Some([Cell::new(title), fact?.into()]));
    let first = [["Workflow".into(), head.id.into()], ["State".into(), state_cell(head.state)]];
    format!("{}\n\n{}", output::table(&[], first.into_iter().chain(known)), tasks(workflow, all))
}

/// In order of their starts. Of too many, those that failed or are under way are shown.
fn tasks(workflow: &Workflow, all: bool) -> String {
    use JobState::*;
    let mut tasks: Vec<(&String, &Task)> = workflow.tasks.iter().collect();
    let interest = |state| [Failed, Running, Queued, Pending, Waiting].iter().take_while(|&&it| it != state).count();
    tasks.sort_by_key(|(_, task)| (interest(task.state), task.id));
    tasks.truncate(if all { usize::MAX } else { TASKS_SHOWN });
    tasks.sort_by_key(|(_, task)| (task.started_at.is_none(), task.started_at, task.id));
    let left_out = match workflow.tasks.len() - tasks.len() {
        0 => String::new(),
        count => format!("\nand {count} more; --all lists them"),
    };
    let succeeded: BTreeSet<_> = workflow.tasks.iter().filter(|(_, it)| it.state == Succeeded).map(|it| it.0).collect();
    let row = |(name, task): (&String, &Task)| {
        let unmet: Vec<String> = task.after.iter().filter(|parent| !succeeded.contains(parent)).cloned().collect();
        let note = match (task.state, task.elements) {
            (Waiting, _) => format!("for {}", names(&unmet, ", ")),
            (Failed | Cancelled, _) => output::inert(task.message.as_deref().unwrap_or_default()),
            (_, elements) => elements.map(|elements| elements.to_string()).unwrap_or_default(),
        };
        [
            Cell::new(output::inert(name)),
            state_cell(task.state),
            output::or_dash(task.site.as_ref()).into(),
            output::or_dash(task.started_at.map(|start| output::elapsed(start, task.ended_at))).into(),
            task.id.into(),
            note.into(),
        ]
    };
    output::table(&["TASK", "STATE", "SITE", "RAN", "JOB", "NOTE"], tasks.into_iter().map(row)) + &left_out
}

fn names(names: &[String], between: &str) -> String {
    let Some(hidden @ 2..) = names.len().checked_sub(2 * END_NAMES) else { return output::inert(&names.join(between)) };
    let (first, last) = (names[..END_NAMES].join(between), names[END_NAMES + hidden..].join(between));
    output::inert(&format!("{first}{between}({hidden} more){between}{last}"))
}
