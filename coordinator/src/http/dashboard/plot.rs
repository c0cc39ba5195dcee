//! Renders plots as SVG. `plotters` draws the axes and lines; this module adds the markers, because each has a tooltip.
//!
//! Each colour in the SVG is a placeholder value, which the style sheet maps to a colour of the theme.

use std::{error::Error, ops::Range};

use benchfleet_shared::measurement::Nanos;
use itertools::Itertools;
use maud::{Markup, PreEscaped, html};
use plotters::{coord::Shift, prelude::*};

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum PlotColor {
    Text = 1,
    Grid,
    Main,
    Quiet,
    Bad,
    Good,
}

impl PlotColor {
    fn to_rgb(self) -> RGBColor {
        RGBColor(0, 0, self as u8)
    }
}

pub struct Axis<'a> {
    title: &'a str,
    format_label: Box<dyn Fn(f64) -> String + 'a>,
    /// Values that the axis range always includes, regardless of the data.
    included_values: Vec<f64>,
    tick_count: usize,
}

impl<'a> Axis<'a> {
    pub fn new(title: &'a str, format_label: impl Fn(f64) -> String + 'a) -> Self {
        Self { title, format_label: Box::new(format_label), included_values: Vec::new(), tick_count: 7 }
    }

    pub fn for_percentages(title: &'a str) -> Self {
        Self::new(title, |value| format!("{}%", (value * 100.0).round() / 100.0 + 0.0))
    }

    pub fn for_times() -> Self {
        Self::new("Time", |nanos| Nanos::from_f64(nanos).to_string())
    }

    pub fn for_counts(title: &'a str) -> Self {
        Self::new(title, |value| if value.fract() == 0.0 { value.to_string() } else { String::new() })
    }

    /// Creates a categorical axis with `names` at positions 0, 1 and so on.
    pub fn for_categories(title: &'a str, names: Vec<String>) -> Self {
        let included_values = vec![-0.4, names.len() as f64 - 0.6];
        let tick_count = names.len().clamp(2, 20);
        let get_name = move |position: f64| {
            names
                .get(position.round() as usize)
                .filter(|_| (position - position.round()).abs() < 1e-6)
                .map(|name| format!("{name:.24}"))
        };
        Self { included_values, tick_count, ..Self::new(title, move |position| get_name(position).unwrap_or_default()) }
    }

    pub fn with_value(mut self, value: f64) -> Self {
        self.included_values.push(value);
        self
    }

    fn compute_range(&self, values: impl Iterator<Item = f64>) -> Range<f64> {
        let finite_values = values.chain(self.included_values.iter().copied()).filter(|value| value.is_finite());
        let (low, high) = finite_values.minmax().into_option().unwrap_or((0.0, 1.0));
        let margin = if high > low { 0.04 * (high - low) } else { (high.abs() / 20.0).clamp(0.5, 1e15) };
        (if low == 0.0 && high > 0.0 { 0.0 } else { low - margin })..high + margin
    }
}

pub struct Plot<'a> {
    x: Axis<'a>,
    y: Axis<'a>,
    lines: Vec<(PlotColor, Vec<(f64, f64)>)>,
    markers: Vec<(PlotColor, (f64, f64), String)>,
    legend: Vec<(PlotColor, &'a str)>,
}

impl<'a> Plot<'a> {
    pub fn new(x: Axis<'a>, y: Axis<'a>) -> Self {
        Self { x, y, lines: Vec::new(), markers: Vec::new(), legend: Vec::new() }
    }

    pub fn add_line(&mut self, color: PlotColor, points: impl IntoIterator<Item = (f64, f64)>) {
        self.lines.push((color, points.into_iter().collect()));
    }

    pub fn add_marker(&mut self, color: PlotColor, point: (f64, f64), tooltip: String) {
        self.markers.push((color, point, tooltip));
    }

    pub fn add_legend(&mut self, entries: impl IntoIterator<Item = (PlotColor, &'a str)>) {
        self.legend.extend(entries);
    }

    /// Draws the axes and lines, and returns the pixel position of each marker.
    fn draw_chart(
        &self,
        area: &DrawingArea<SVGBackend, Shift>,
        left_label_width: u32,
    ) -> Result<Vec<(i32, i32)>, Box<dyn Error>> {
        let iter_points =
            || self.markers.iter().map(|(_, point, _)| point).chain(self.lines.iter().flat_map(|(_, points)| points));
        let x_range = self.x.compute_range(iter_points().map(|point| point.0));
        let y_range = self.y.compute_range(iter_points().map(|point| point.1));
        let mut builder = ChartBuilder::on(area);
        let mut chart = builder
            .margin(10)
            .margin_right(36)
            .x_label_area_size(44)
            .y_label_area_size(left_label_width)
            .build_cartesian_2d(x_range, y_range)?;
        let font = ("sans-serif", 15).into_font().color(&PlotColor::Text.to_rgb());
        chart
            .configure_mesh()
            .x_desc(self.x.title)
            .y_desc(self.y.title)
            .x_labels(self.x.tick_count)
            .y_labels(self.y.tick_count)
            .x_label_formatter(&|value| (self.x.format_label)(*value))
            .y_label_formatter(&|value| (self.y.format_label)(*value))
            .max_light_lines(0)
            .bold_line_style(PlotColor::Grid.to_rgb())
            .axis_style(PlotColor::Grid.to_rgb())
            .label_style(font)
            .draw()?;
        for (color, points) in &self.lines {
            chart.draw_series(LineSeries::new(points.iter().copied(), color.to_rgb().stroke_width(2)))?;
        }
        Ok(self.markers.iter().map(|(_, point, _)| chart.backend_coord(point)).collect())
    }

    /// Renders the plot as a `figure` element with a caption and a legend.
    pub fn render_figure(&self, caption: &str, size: FigureSize) -> Markup {
        let FigureSize { width, height, left_label_width } = size;
        let mut svg = String::new();
        let marker_positions =
            self.draw_chart(&SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area(), left_label_width);
        let marker_positions = marker_positions.expect("drawing SVG into a `String` should not fail");
        let radius = if marker_positions.len() > 150 { 2.5 } else { 4.0 };
        html! {
            figure {
                figcaption {
                    (caption)
                    @for (color, label) in &self.legend { span class={ "key " (<&str>::from(color)) } { (label) } }
                }
                (PreEscaped(svg.trim_end().trim_end_matches("</svg>")))
                @for ((color, _, tooltip), (x, y)) in self.markers.iter().zip(marker_positions) {
                    circle class=(<&str>::from(color)) cx=(x) cy=(y) r=(radius) { title { (tooltip) } }
                }
                (PreEscaped("</svg>"))
            }
        }
    }
}

/// The dimensions of a figure in pixels.
pub struct FigureSize {
    pub width: u32,
    pub height: u32,
    /// The width that is reserved for the labels of the y axis.
    pub left_label_width: u32,
}

pub const WIDE_FIGURE: FigureSize = FigureSize { width: 1100, height: 340, left_label_width: 90 };
pub const NARROW_FIGURE: FigureSize = FigureSize { width: 540, height: 250, left_label_width: 70 };
