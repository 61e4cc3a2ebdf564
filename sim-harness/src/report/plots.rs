//! Line and point plots as inline SVG, each with its legend.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use crate::metrics::Curve;

const SIZE: (u32, u32) = (600, 320);
const INK: RGBColor = RGBColor(0x5d, 0x67, 0x79);
const RULE: RGBColor = RGBColor(0xe3, 0xe7, 0xee);
const COLOURS: [u32; 10] =
    [0x2563c9, 0xe8710a, 0x189a6c, 0xd1344b, 0x8a4fd3, 0x12a4c4, 0xb8930a, 0xd860a8, 0x6b4a2f, 0x6b7686];

/// More series than this cannot be told apart.
pub const MOST_SERIES: usize = COLOURS.len();

pub struct Series {
    pub name: String,
    pub points: Curve,
    /// One for each point, which is then marked. With none, the points are joined by a line.
    pub labels: Vec<String>,
}

pub struct Scale {
    pub title: &'static str,
    pub is_logarithmic: bool,
    pub show: fn(f64) -> String,
}

impl Scale {
    /// The marks of a logarithmic scale crowd together, so only those at 1, 2 and 5 are labelled.
    fn label(&self, value: f64) -> String {
        let has_room = !self.is_logarithmic || format!("{value:.0e}").starts_with(['1', '2', '5']);
        if has_room { (self.show)(value) } else { String::new() }
    }

    /// Covers the values, with room for labels round them if `is_padded`.
    fn range(&self, values: impl Iterator<Item = f64> + Clone, is_padded: bool) -> Range<f64> {
        let least = values.clone().reduce(f64::min).unwrap_or(1.0);
        let most = values.reduce(f64::max).unwrap_or(1.0);
        if !self.is_logarithmic {
            return 0.0..(most * 1.03).max(f64::EPSILON);
        }
        let margin = if is_padded { (most / least).powf(0.1).max(1.3) } else { 1.0 };
        least / margin..(most * margin).max(least * 2.0)
    }
}

pub fn plot(series: &[Series], x: &Scale, y: &Scale) -> Markup {
    let points = || series.iter().flat_map(|series| &series.points);
    let is_padded = series.iter().any(|series| !series.labels.is_empty());
    let xs = x.range(points().map(|point| point.0), is_padded);
    let ys = y.range(points().map(|point| point.1), is_padded);
    let mut svg = String::new();
    let drawn = match (x.is_logarithmic, y.is_logarithmic) {
        (true, true) => draw(&mut svg, series, (xs.log_scale(), x), (ys.log_scale(), y)),
        (true, false) => draw(&mut svg, series, (xs.log_scale(), x), (ys, y)),
        (false, true) => draw(&mut svg, series, (xs, x), (ys.log_scale(), y)),
        (false, false) => draw(&mut svg, series, (xs, x), (ys, y)),
    };
    html! {
        @match drawn {
            // The SVG backend escapes all text.
            Ok(()) => (PreEscaped(svg)),
            Err(error) => p { "This plot could not be drawn: " (error) },
        }
        ul.legend {
            @for (series, colour) in series.iter().zip(COLOURS) {
                li { i style={ "background:" (format!("#{colour:06x}")) } {} (series.name) }
            }
        }
    }
}

fn draw<X, Y>(
    svg: &mut String,
    series: &[Series],
    x: (X, &Scale),
    y: (Y, &Scale),
) -> Result<(), Box<dyn std::error::Error>>
where
    X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
    let font = ("sans-serif", 14).into_font().color(&INK);
    let mut builder = ChartBuilder::on(&area);
    builder.margin(8).margin_right(24).x_label_area_size(40).y_label_area_size(66);
    let mut chart = builder.build_cartesian_2d(x.0, y.0)?;
    (chart.configure_mesh().max_light_lines(0).bold_line_style(RULE).axis_style(RULE).label_style(font.clone()))
        .x_desc(x.1.title)
        .y_desc(y.1.title)
        .x_label_formatter(&|value| x.1.label(*value))
        .y_label_formatter(&|value| y.1.label(*value))
        .draw()?;
    // The first series is the most important, and goes on top.
    for (series, colour) in series.iter().zip(COLOURS).rev() {
        let [_, red, green, blue] = colour.to_be_bytes();
        let colour = RGBColor(red, green, blue);
        if series.labels.is_empty() {
            chart.draw_series(LineSeries::new(series.points.iter().copied(), colour.stroke_width(2)))?;
        }
        chart.draw_series(series.points.iter().zip(&series.labels).map(|(point, label)| {
            let mark = Circle::new((0, 0), 5, colour.filled());
            EmptyElement::at(*point) + mark + Text::new(label.clone(), (8, -5), font.clone())
        }))?;
    }
    Ok(area.present()?)
}
