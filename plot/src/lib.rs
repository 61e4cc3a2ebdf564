//! The plots of the dashboard and of the simulator's report: SVG that needs no script, and suits light and dark pages.

mod axis;
pub mod text;

use std::error::Error;

use maud::{Markup, PreEscaped, Render, html};
use plotters::prelude::*;

pub use self::axis::{Axis, Unit};

/// The CSS that a page with plots needs.
pub const STYLE: &str = include_str!("plot.css");

/// Series take these in turn. Each can be told from both white and near-black.
const PALETTE: [RGBColor; 9] = [
    RGBColor(0x4f, 0x7d, 0xf3),
    RGBColor(0x14, 0xb8, 0xa6),
    RGBColor(0xf5, 0x9e, 0x0b),
    RGBColor(0xa8, 0x6b, 0xf0),
    RGBColor(0xec, 0x5f, 0x8f),
    RGBColor(0x7c, 0xb3, 0x42),
    RGBColor(0x38, 0xbd, 0xf8),
    RGBColor(0xb4, 0x7b, 0x55),
    RGBColor(0xdc, 0x3d, 0x43),
];
/// With more series than this, colours repeat.
pub const MOST_SERIES: usize = PALETTE.len();
const GREY: RGBColor = RGBColor(0x80, 0x88, 0x98);
const SIZE: (u32, u32) = (560, 240);

/// How a series is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Line,
    /// A grey dashed line to compare with, such as a capacity.
    Guide,
    /// Filled, and stacked on the areas before it, which must have the same x values.
    Area,
    Dots,
}

/// Points in order of x. A y that is NaN leaves a gap.
#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub mark: Mark,
    pub points: Vec<(f64, f64)>,
    /// Written beside the points, if there are any.
    pub labels: Vec<String>,
}

impl Series {
    pub fn new(name: impl ToString, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { name: name.to_string(), mark, points: points.into_iter().collect(), labels: Vec::new() }
    }
}

/// It renders as a figure with a caption, and a legend if there are several series.
#[derive(Clone, Debug)]
pub struct Plot<'a> {
    pub title: &'a str,
    pub x: Axis<'a>,
    pub y: Axis<'a>,
    pub series: Vec<Series>,
}

/// One point of a series as it is drawn: `floor` is the top of the areas beneath it.
#[derive(Clone, Copy)]
struct Point {
    x: f64,
    floor: f64,
    y: f64,
}

impl Plot<'_> {
    fn colours(&self) -> impl Iterator<Item = RGBColor> {
        let mut palette = PALETTE.into_iter().cycle();
        self.series
            .iter()
            .map(move |series| if series.mark == Mark::Guide { None } else { palette.next() }.unwrap_or(GREY))
    }

    fn stacked(&self) -> Vec<Vec<Point>> {
        let mut tops = Vec::new();
        let mut stack = |series: &Series| {
            tops.resize(tops.len().max(series.points.len()), 0.0);
            let raise = |(&(x, y), top): (&(f64, f64), &mut f64)| {
                let floor =
                    if series.mark == Mark::Area && y.is_finite() { std::mem::replace(top, *top + y) } else { 0.0 };
                Point { x, floor, y: floor + y }
            };
            series.points.iter().zip(&mut tops).map(raise).collect()
        };
        self.series.iter().map(&mut stack).collect()
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn Error>> {
        let stacked = self.stacked();
        let x = self.x.spanning(stacked.iter().flatten().map(|point| point.x), 1.0);
        let y = self.y.spanning(stacked.iter().flatten().map(|point| point.y), 1.06);
        let canvas = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let font = ("sans-serif", 15).into_font().color(&GREY);
        let room = |axis: &Axis<'_>, for_ticks: u32| for_ticks + if axis.label.is_empty() { 0 } else { 20 };
        let mut chart = ChartBuilder::on(&canvas)
            .margin_top(10)
            .margin_right(24)
            .x_label_area_size(room(&self.x, 26))
            .y_label_area_size(room(&self.y, 52))
            .build_cartesian_2d(x, y)?;
        chart
            .configure_mesh()
            .x_labels(6)
            .y_labels(6)
            .x_desc(self.x.label)
            .y_desc(self.y.label)
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(GREY.mix(0.2))
            .axis_style(TRANSPARENT)
            .label_style(font.clone())
            .draw()?;
        for ((series, points), colour) in self.series.iter().zip(&stacked).zip(self.colours()) {
            for run in points.split(|point| !point.y.is_finite()).filter(|run| !run.is_empty()) {
                let line = run.iter().map(|point| (point.x, point.y));
                match series.mark {
                    Mark::Line => chart.draw_series(LineSeries::new(line, colour.stroke_width(2)))?,
                    Mark::Guide => chart.draw_series(DashedLineSeries::new(line, 5, 4, colour.stroke_width(1)))?,
                    // Many dots must show through each other.
                    Mark::Dots => {
                        let (radius, opacity) = if run.len() > 20 { (3, 0.55) } else { (4, 1.0) };
                        chart.draw_series(line.map(|at| Circle::new(at, radius, colour.mix(opacity).filled())))?
                    }
                    Mark::Area => {
                        let floor = run.iter().rev().map(|point| (point.x, point.floor));
                        chart.draw_series([Polygon::new(line.chain(floor).collect::<Vec<_>>(), colour.mix(0.85))])?
                    }
                };
            }
            chart.draw_series(points.iter().zip(&series.labels).map(|(point, label)| {
                EmptyElement::at((point.x, point.y)) + Text::new(label.clone(), (6, -6), font.clone())
            }))?;
        }
        Ok(canvas.present()?)
    }
}

impl Render for Plot<'_> {
    fn render(&self) -> Markup {
        let mut svg = String::new();
        self.draw(&mut svg).expect("drawing into a string does no I/O");
        html! {
            figure.plot {
                figcaption { (self.title) }
                // plotters escapes the text that it writes.
                div role="img" aria-label=(self.title) { (PreEscaped(svg)) }
                @if self.series.len() > 1 {
                    ul.legend {
                        @for (series, RGBColor(red, green, blue)) in self.series.iter().zip(self.colours()) {
                            li {
                                svg viewBox="0 0 10 10" aria-hidden="true" {
                                    @let height = if series.mark == Mark::Guide { 2 } else { 10 };
                                    rect y=(5 - height / 2) width="10" height=(height) rx="2"
                                        fill={ "rgb(" (red) "," (green) "," (blue) ")" } {}
                                }
                                (series.name)
                            }
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plot(series: Vec<Series>) -> Plot<'static> {
        Plot { title: "<i>", x: Axis::linear("<i>", Unit::Amount), y: Axis::linear("", Unit::Count), series }
    }

    #[test]
    fn areas_stack_and_break_at_gaps() {
        let area = |ys: [f64; 3]| Series::new("<i>", Mark::Area, [0.0, 1.0, 2.0].into_iter().zip(ys));
        let plot = plot(vec![area([1.0, f64::NAN, 2.0]), area([3.0, 4.0, 5.0])]);
        let upper: Vec<_> = plot.stacked()[1].iter().map(|point| (point.floor, point.y)).collect();
        assert_eq!(upper, [(1.0, 4.0), (0.0, 4.0), (2.0, 7.0)]);
        let html = plot.render().into_string();
        assert_eq!(html.matches("<polygon").count(), 3);
        assert!(!html.contains("<i>"));
    }

    #[test]
    fn a_plot_of_nothing_still_has_axes() {
        assert!(plot(Vec::new()).render().into_string().contains("<line"));
    }
}
