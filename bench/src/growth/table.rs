//! The growth benchmark's table, in Markdown.

use super::{Figure, Load};

/// One load's figures on one store. A run that failed has none.
pub(super) struct Outcome {
    pub(super) small: Option<Vec<Figure>>,
    pub(super) large: Option<Vec<Figure>>,
}

impl Outcome {
    pub(super) fn has_failed(&self) -> bool {
        self.small.is_none() || self.large.is_none()
    }

    /// The cells of one figure: its value at each size, and their ratio.
    fn cells(&self, name: &str) -> String {
        let small = value_of(self.small.as_deref(), name);
        let large = value_of(self.large.as_deref(), name);

        let ratio = match (small, large) {
            (Some(small), Some(large)) if small > 0.0 => format!("{:.1}", large / small),
            _ => String::new(),
        };
        format!(" {} | {} | {ratio} |", cell(small), cell(large))
    }
}

pub(super) fn print_header(with_postgres: bool) {
    let mut names = "| load | sizes | figure | embedded, small | large | ratio |".to_owned();
    let mut rule = "|---|---|---|--:|--:|--:|".to_owned();
    if with_postgres {
        names += " PostgreSQL, small | large | ratio |";
        rule += "--:|--:|--:|";
    }
    println!("{names}\n{rule}");
}

/// Prints a row for each of a load's figures. Only the first row names the load.
pub(super) fn print_rows(load: &Load, small: usize, large: usize, outcomes: &[Outcome]) {
    let figures = outcomes
        .iter()
        .find_map(|outcome| outcome.small.as_ref().or(outcome.large.as_ref()));
    let names = match figures {
        Some(figures) => figures.iter().map(|figure| figure.name).collect(),
        None => vec![""],
    };

    let mut heading = format!("{} | {small} and {large} {}", load.name, load.counts);
    for name in names {
        let cells: String = outcomes.iter().map(|outcome| outcome.cells(name)).collect();
        println!("| {heading} | {name} |{cells}");
        heading = "|".to_owned();
    }
}

fn value_of(figures: Option<&[Figure]>, name: &str) -> Option<f64> {
    let figure = figures?.iter().find(|figure| figure.name == name)?;
    Some(figure.value)
}

fn cell(value: Option<f64>) -> String {
    match value {
        Some(value) if value >= 100.0 => format!("{value:.0}"),
        Some(value) => format!("{value:.1}"),
        None => "failed".to_owned(),
    }
}
