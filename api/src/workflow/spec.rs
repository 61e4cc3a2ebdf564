//! A workflow as its owner describes it, and the checks that turn it into a graph.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::{Graph, WorkflowPolicy};
use crate::limits::{FILES, WORKFLOW_EDGES, WORKFLOW_ELEMENTS, WORKFLOW_TASKS};
use crate::problem::FieldError;
use crate::spec::JobSpec;
use crate::spec::validate::label;

/// Jobs that wait for each other. Only `tasks` is required.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkflowSpec {
    /// A label for people. It need not be unique.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Without it, the federation's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<WorkflowPolicy>,
    /// Jobs by name.
    #[serde(serialize_with = "write_tasks", deserialize_with = "read_tasks")]
    #[schema(value_type = HashMap<String, JobSpec>)]
    pub tasks: Vec<(String, JobSpec)>,
}

impl WorkflowSpec {
    /// The graph of the tasks, in their order here, or the first field that is wrong.
    pub fn validate(&self) -> Result<Graph, FieldError> {
        self.name.iter().try_for_each(|name| label("name", name))?;
        if self.tasks.is_empty() {
            return Err(FieldError::new("tasks", "must hold at least one task"));
        }
        let mut positions = HashMap::with_capacity(self.tasks.len());
        for (position, (name, _)) in self.tasks.iter().enumerate() {
            label("tasks", name)?;
            if positions.insert(name.as_str(), position).is_some() {
                return Err(FieldError::new("tasks", format!("two tasks are named {name:?}")));
            }
        }
        let mut checker = Checker { tasks: &self.tasks, positions, elements: Vec::new(), jobs: 0, edges: 0 };
        let under = |name: &str, error: FieldError| error.under(&format!("tasks.{name}"));
        self.tasks.iter().try_for_each(|(name, job)| checker.check_job(job).map_err(|error| under(name, error)))?;
        let parents = self.tasks.iter().map(|(name, job)| checker.parents(job).map_err(|error| under(name, error)));
        let graph = Graph::try_from(parents.collect::<Result<Vec<_>, _>>()?);
        graph.map_err(|cycle| FieldError::new("tasks", cycle.describe(|task| &self.tasks[task].0)))
    }
}

struct Checker<'a> {
    tasks: &'a [(String, JobSpec)],
    positions: HashMap<&'a str, usize>,
    /// For each task, how many jobs make its outputs.
    elements: Vec<usize>,
    /// Their sum.
    jobs: usize,
    /// Dependencies so far. An input from an array counts once for each element.
    edges: usize,
}

impl Checker<'_> {
    fn check_job(&mut self, job: &JobSpec) -> Result<(), FieldError> {
        job.validate_task()?;
        let elements = job.elements().map_or(1, |elements| elements.waiting as usize);
        self.elements.push(elements);
        self.jobs += elements;
        if self.jobs > WORKFLOW_ELEMENTS {
            return Err(FieldError::new("array", format!("a workflow may have {WORKFLOW_ELEMENTS} elements in all")));
        }
        Ok(())
    }

    fn parents(&mut self, job: &JobSpec) -> Result<Vec<usize>, FieldError> {
        let find = |field: fmt::Arguments, name: &str| {
            let unknown = || FieldError::new(field.to_string(), format!("there is no task named {name:?}"));
            self.positions.get(name).copied().ok_or_else(unknown)
        };
        let after = job.after.iter().enumerate().map(|(entry, name)| find(format_args!("after[{entry}]"), name));
        let (mut parents, mut inputs) = (after.collect::<Result<Vec<_>, _>>()?, 0);
        for (entry, input) in job.inputs.iter().enumerate() {
            let (Some(name), Some(output)) = (&input.task, &input.output) else { continue };
            let producer = find(format_args!("inputs[{entry}].task"), name)?;
            if !self.tasks[producer].1.keeps(&job.for_first_element(output)) {
                let cause = format!("{name} keeps no output {output:?}; list it in its outputs, without a url");
                return Err(FieldError::new(format!("inputs[{entry}].output"), cause));
            }
            parents.push(producer);
            inputs += self.elements[producer];
        }
        if inputs > FILES {
            return Err(FieldError::new("inputs", format!("come from {inputs} jobs; the limit is {FILES}")));
        }
        self.edges += job.after.len() + inputs;
        if self.edges > WORKFLOW_EDGES {
            return Err(FieldError::new("after", format!("a workflow may have {WORKFLOW_EDGES} dependencies in all")));
        }
        Ok(parents)
    }
}

fn write_tasks<S: Serializer>(tasks: &[(String, JobSpec)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(tasks.iter().map(|(name, job)| (name, job)))
}

/// A map would keep only the last of two tasks of one name, and would read any number of them.
fn read_tasks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, JobSpec)>, D::Error> {
    struct Tasks;

    impl<'de> Visitor<'de> for Tasks {
        type Value = Vec<(String, JobSpec)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a map from each task's name to its job")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut tasks = Vec::new();
            while let Some(task) = map.next_entry()? {
                if tasks.len() == WORKFLOW_TASKS {
                    return Err(A::Error::custom(format!("there are more than {WORKFLOW_TASKS} tasks")));
                }
                tasks.push(task);
            }
            Ok(tasks)
        }
    }

    deserializer.deserialize_map(Tasks)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(tasks: &str) -> Result<Graph, FieldError> {
        let body = format!(r#"{{"tasks": {{{}}}}}"#, tasks.replace('C', r#""command": ["true"]"#));
        crate::json::parse::<WorkflowSpec>(body.as_bytes())?.validate()
    }

    #[test]
    fn tasks_come_after_their_parents() {
        let graph = read(r#""c": {C, "after": ["b", "a", "b"]}, "b": {C, "after": ["a"]}, "a": {C}"#).unwrap();
        assert_eq!((graph.order(), graph.parents(0), graph.children(2)), (&[2, 1, 0][..], &[1, 2][..], &[0, 1][..]));
        assert_eq!(graph.critical_path(|task| [9, 5, 1][task]), [2, 1, 0]);
    }

    #[test]
    fn each_fault_is_named() {
        let cases = [
            ("", "tasks: must hold at least one task"),
            (r#""a": {C}, "a": {C}"#, r#"tasks: two tasks are named "a""#),
            (r#""a": {C, "after": ["z"]}"#, r#"tasks.a.after[0]: there is no task named "z""#),
            (r#""a": {C, "after": ["a"]}"#, "tasks: there is a cycle: a waits for a"),
            (
                r#""x": {C, "after": ["a"]}, "a": {C, "after": ["b"]}, "b": {C, "after": ["a"]}"#,
                "tasks: there is a cycle: a waits for b, which waits for a",
            ),
            (
                r#""a": {C, "inputs": [{"path": "p", "task": "z", "output": "o"}]}"#,
                "tasks.a.inputs[0].task: there is no",
            ),
            (
                r#""a": {C}, "b": {C, "inputs": [{"path": "p", "task": "a", "output": "o"}]}"#,
                r#"tasks.b.inputs[0].output: a keeps no output "o""#,
            ),
            (r#""a": {C, "needs": []}"#, "tasks.a.needs: unknown field"),
            (r#""a": {C, "array": {"count": 0}}"#, "tasks.a.array.count: must be from 1"),
        ];
        for (tasks, expected) in cases {
            let error = read(tasks).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
