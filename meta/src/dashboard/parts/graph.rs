//! A workflow as a drawing: each task stands one column to the right of the last that it waits for.

use std::collections::{BTreeMap, BTreeSet};

use gridmoot_api::job::JobState;
use gridmoot_api::tally::Tally;
use gridmoot_api::workflow::{Graph, Task, Workflow};
use maud::{Markup, html};

use super::text::{count, elapsed, shortened};

/// A taller column ends in one box for the rest of its tasks.
const MOST_ROWS: usize = 9;
const MOST_COLUMNS: usize = 40;
const BOX: (i32, i32) = (164, 48);
const GAP: (i32, i32) = (52, 14);

/// A column and a box. In any column but the box's own, it is a lane that carries the box's edges past.
type Place = (usize, usize);

enum Content<'a> {
    Task(&'a str, &'a Task),
    Folded(Tally),
}

#[derive(Default)]
struct Drawing<'a> {
    boxes: BTreeMap<Place, Content<'a>>,
    /// For each place, the boxes or lanes in the column before that lead to it, and whether on the critical path.
    edges: BTreeMap<Place, BTreeMap<usize, bool>>,
    /// Each place's middle, from the middle of the drawing.
    levels: BTreeMap<Place, i32>,
    height: i32,
    is_cut: bool,
}

/// Sorts the tasks that someone would look for before the others.
pub fn interest(task: &Task) -> usize {
    use JobState::*;
    [Failed, Running, Queued, Pending].iter().position(|&state| state == task.state).unwrap_or(usize::MAX)
}

impl<'a> Drawing<'a> {
    fn of(workflow: &'a Workflow) -> Option<Self> {
        let (names, tasks): (Vec<_>, Vec<_>) = workflow.tasks.iter().unzip();
        let positions = |of: &[String]| Vec::from_iter(of.iter().filter_map(|name| names.binary_search(&name).ok()));
        let graph = Graph::try_from(Vec::from_iter(tasks.iter().map(|task| positions(&task.after)))).ok()?;
        let path = positions(&workflow.critical_path);
        let is_critical = BTreeSet::from_iter(path.iter().copied());

        let mut places = vec![(0, 0); tasks.len()];
        let mut columns: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for &task in graph.order() {
            let column = graph.parents(task).iter().map(|&parent| places[parent].0 + 1).max().unwrap_or(0);
            places[task] = (column, task);
            columns.entry(column).or_default().push(task);
        }
        let mut drawing = Self { is_cut: !columns.split_off(&MOST_COLUMNS).is_empty(), ..Self::default() };
        for (&column, members) in &mut columns {
            if members.len() > MOST_ROWS {
                members.sort_by_key(|task| (!is_critical.contains(task), interest(tasks[*task])));
                let (folded, place) = (members.split_off(MOST_ROWS - 1), (column, tasks.len() + column));
                folded.iter().for_each(|&task| places[task] = place);
                drawing.boxes.insert(place, Content::Folded(folded.iter().map(|&task| tasks[task].state).collect()));
            }
            drawing.boxes.extend(members.iter().map(|&task| (places[task], Content::Task(names[task], tasks[task]))));
        }

        let pairs = (0..tasks.len()).flat_map(|task| graph.parents(task).iter().map(move |&parent| (parent, task)));
        for (from, to) in BTreeSet::from_iter(pairs.map(|(parent, task)| (places[parent], places[task]))) {
            drawing.connect(from, to, false);
        }
        path.windows(2).for_each(|pair| drawing.connect(places[pair[0]], places[pair[1]], true));
        (0..columns.len()).for_each(|column| drawing.stack(column));
        Some(drawing)
    }

    fn connect(&mut self, from: Place, to: Place, is_critical: bool) {
        if to.0 < MOST_COLUMNS {
            for place in (from.0 + 1..to.0).map(|column| (column, from.1)).chain([to]) {
                self.edges.entry(place).or_default().insert(from.1, is_critical);
            }
        }
    }

    /// Orders a column by the mean level of what leads to each place, so that few edges cross.
    fn stack(&mut self, column: usize) {
        let within = (column, 0)..(column + 1, 0);
        let boxes = self.boxes.range(within.clone()).map(|(&place, _)| place);
        let mut places =
            Vec::from_iter(BTreeSet::from_iter(boxes.chain(self.edges.range(within).map(|(&place, _)| place))));
        places.sort_by_cached_key(|place| {
            let sources = self.edges.get(place)?;
            Some(sources.keys().map(|&source| self.levels[&(column - 1, source)]).sum::<i32>() / sources.len() as i32)
        });
        let heights =
            Vec::from_iter(places.iter().map(|it| GAP.1 + if self.boxes.contains_key(it) { BOX.1 } else { 0 }));
        let height: i32 = heights.iter().sum();
        let mut top = -height / 2;
        for (place, height) in places.into_iter().zip(heights) {
            self.levels.insert(place, top + height / 2);
            top += height;
        }
        self.height = self.height.max(height);
    }

    fn path(&self, source: usize, to: Place) -> String {
        let (x, y, from_y) = (left(to.0), self.levels[&to], self.levels[&(to.0 - 1, source)]);
        let (bend, across) = (x - GAP.0 / 2, if self.boxes.contains_key(&to) { 0 } else { BOX.0 });
        format!("M{} {from_y}C{bend} {from_y} {bend} {y} {x} {y}h{across}", x - GAP.0)
    }
}

fn left(column: usize) -> i32 {
    column as i32 * (BOX.0 + GAP.0)
}

pub fn graph(workflow: &Workflow) -> Markup {
    let Some(drawing) = Drawing::of(workflow) else { return html! {} };
    let width = drawing.boxes.keys().last().map_or(0, |&(column, _)| left(column)) + BOX.0 + 8;
    html! {
        .scroll role="region" aria-label="The graph of tasks" tabindex="0" {
            svg.graph width=(width) height=(drawing.height)
                viewBox={ "-4 " (-drawing.height / 2) " " (width) " " (drawing.height) } {
                @for (&to, sources) in &drawing.edges {
                    @for (&source, &is_critical) in sources {
                        path.critical[is_critical] d=(drawing.path(source, to)) {}
                    }
                }
                @for (place, content) in &drawing.boxes {
                    g transform={ "translate(" (left(place.0)) " " (drawing.levels[place] - BOX.1 / 2) ")" } {
                        (content_box(content))
                    }
                }
            }
        }
        @if drawing.is_cut { p.muted { "Only the first " (MOST_COLUMNS) " stages are drawn." } }
    }
}

fn content_box(content: &Content<'_>) -> Markup {
    let labelled = |name: &str, note: &str| {
        html! {
            title { (name) ": " (note) }
            rect width=(BOX.0) height=(BOX.1) rx="8" {}
            text x="12" y="20" { (shortened(name, 18)) }
            text.note x="12" y="37" { (shortened(note, 24)) }
        }
    };
    match content {
        Content::Folded(tally) => {
            html! { g.waiting { (labelled(&format!("{} more", count(tally.total().into())), &tally.to_string())) } }
        }
        Content::Task(name, task) => {
            let ran = task.started_at.map(|start| format!(" · {}", elapsed(start, task.ended_at))).unwrap_or_default();
            html! {
                a class=(task.state) href={ "/jobs/" (task.id) } { (labelled(name, &format!("{}{ran}", task.state))) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_wide_stage_folds_round_its_failure_and_a_long_edge_gets_a_lane() {
        let task = |state: &str, after: &[String]| json!({"id": Uuid::nil(), "state": state, "after": after});
        let parts = Vec::from_iter((0..50).map(|number| format!("part-{number}")));
        let merge = task("waiting", &[&parts[..], &["split".into()]].concat());
        let mut tasks = json!({"split": task("succeeded", &[]), "merge": merge});
        for part in &parts {
            tasks[part] = task(if part == "part-49" { "failed" } else { "succeeded" }, &["split".into()]);
        }
        let workflow: Workflow = serde_json::from_value(json!({
            "id": Uuid::nil(), "state": "running", "vo": "demo", "user": "ada", "policy": "heft",
            "cancel_requested": false,
            "counts": Tally::default(), "submitted_at": "2027-01-01T00:00:00Z", "critical_path": [], "tasks": tasks,
        }))
        .unwrap();
        let drawing = Drawing::of(&workflow).unwrap();
        assert_eq!((drawing.boxes.len(), drawing.levels.len()), (MOST_ROWS + 2, MOST_ROWS + 3));
        let svg = graph(&workflow).into_string();
        assert!(svg.contains("part-49: failed") && svg.contains("42 more"), "{svg}");
    }
}
