//! Sorting a note's lines into the sections that its headings and labels begin.

use termlink_protocol::markdown::{Label, without_bullet};

use super::lines::Line;
use super::parts::{Fit, Meaning, Part, Place, explains, meaning};

pub(super) struct Section<'a> {
    pub(super) part: Part,
    pub(super) fit: Fit,
    /// Whether a heading begins it, and not a `Label:`.
    has_heading: bool,
    pub(super) lines: Vec<Line<'a>>,
}

impl Section<'_> {
    /// Orders the sections of a part by how surely they are meant for the whole note.
    pub(super) fn rank(&self) -> (Fit, bool) {
        (self.fit, self.has_heading)
    }
}

pub(super) fn split<'a>(lines: &[Line<'a>]) -> Vec<Section<'a>> {
    let mut splitter = Splitter::default();
    for line in lines {
        match *line {
            Line::Heading { level, title } => splitter.heading(level, title),
            _ => splitter.content(line),
        }
    }
    splitter.sections
}

#[derive(Default)]
struct Splitter<'a> {
    sections: Vec<Section<'a>>,
    /// The headings above the current line, each with its level.
    headings: Vec<(usize, Target)>,
    label: Option<OpenLabel>,
    has_seen_heading: bool,
}

/// Where the lines below a heading or a label go.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Section(usize),
    /// Nowhere, but a label among them can begin a section.
    Unsorted,
    Ignored,
}

/// A label whose content is on the lines that follow it.
#[derive(Clone, Copy)]
struct OpenLabel {
    target: Target,
    /// If the label is a list item, its indentation. Only what is nested in the item belongs to it.
    item_indent: Option<usize>,
}

impl<'a> Splitter<'a> {
    fn heading(&mut self, level: usize, title: &'a str) {
        self.label = None;
        self.headings.retain(|&(outer, _)| outer < level);
        let is_title = level == 1 && !self.has_seen_heading;
        self.has_seen_heading = true;

        // The steps or the risks themselves may be numbered subheadings.
        let outer = self.target();
        let in_list = matches!(self.part_of(outer), Some(Part::NextSteps | Part::Risks));
        if in_list && let Some(text) = without_bullet(title) {
            self.add(outer, Line::Item { indent: 0, text });
            self.headings.push((level, Target::Ignored));
            return;
        }

        let (name, rest) = title.split_once(':').unwrap_or((title, ""));
        let place = if is_title {
            Place::Title
        } else if in_list {
            Place::Subheading
        } else {
            Place::Heading
        };
        let target = match meaning(name, place) {
            // "Tasks" under "Next steps" goes on with that list, and "Why a queue?" is no part of it.
            Meaning::Part(part, _) if in_list && self.part_of(outer) == Some(part) => outer,
            Meaning::Unknown if self.part_of(outer) == Some(Part::NextSteps) && explains(title) => {
                Target::Ignored
            }
            Meaning::Part(part, fit) if outer != Target::Ignored => {
                self.begin(part, fit, place, rest)
            }
            Meaning::Past => Target::Ignored,
            _ => outer,
        };
        self.headings.push((level, target));
    }

    fn content(&mut self, line: &Line<'a>) {
        let (text, indent) = match *line {
            Line::Item { indent, text } | Line::Text { indent, text } => (text, indent),
            Line::Field(text) => (text, 0),
            Line::Row(ref cells) if self.target() == Target::Unsorted => return self.row(cells),
            _ => return self.add(self.target(), line.clone()),
        };
        self.label
            .take_if(|label| label.item_indent.is_some_and(|outer| indent <= outer));

        // In a list of steps, risks or files, an item such as `Log: …` is only an item.
        let is_item = matches!(line, Line::Item { .. });
        let in_list = self.part_of(self.target()).is_some_and(Part::is_list);
        let is_ignored = self
            .headings
            .last()
            .is_some_and(|&(_, target)| target == Target::Ignored);
        let is_content = is_ignored || (is_item && in_list);
        let label = Label::of(text).or_else(|| bare_label(line));
        let Some(label) = label.filter(|_| !is_content) else {
            return self.add(self.target(), line.clone());
        };

        let target = match meaning(&label.name, Place::Label) {
            // A field of the front matter mostly names the work, which a section describes.
            Meaning::Part(Part::Focus, fit) if matches!(line, Line::Field(_)) => {
                self.begin(Part::Focus, fit.min(Fit::Fair), Place::Label, label.rest)
            }
            Meaning::Part(part, fit) => self.begin(part, fit, Place::Label, label.rest),
            Meaning::Past if label.rest.is_empty() => Target::Ignored,
            _ => {
                self.label.take_if(|_| label.marked && !is_item);
                return self.add(self.target(), line.clone());
            }
        };
        self.label = label.rest.is_empty().then_some(OpenLabel {
            target,
            item_indent: is_item.then_some(indent),
        });
    }

    /// A row of two cells may be a label with its content.
    fn row(&mut self, cells: &[&'a str]) {
        if let [name, content] = *cells
            && let Meaning::Part(part, fit) = meaning(name, Place::Label)
        {
            self.begin(part, fit, Place::Label, content);
        }
    }

    fn begin(&mut self, part: Part, fit: Fit, place: Place, text: &'a str) -> Target {
        self.sections.push(Section {
            part,
            fit,
            has_heading: !matches!(place, Place::Label),
            lines: vec![Line::Text {
                indent: 0,
                text: text.trim(),
            }],
        });
        Target::Section(self.sections.len() - 1)
    }

    fn add(&mut self, target: Target, line: Line<'a>) {
        if let Target::Section(index) = target {
            self.sections[index].lines.push(line);
        }
    }

    fn target(&self) -> Target {
        let of_heading = self.headings.last().map(|&(_, target)| target);
        let of_label = self.label.map(|label| label.target);
        of_label.or(of_heading).unwrap_or(Target::Unsorted)
    }

    fn part_of(&self, target: Target) -> Option<Part> {
        match target {
            Target::Section(index) => Some(self.sections[index].part),
            Target::Unsorted | Target::Ignored => None,
        }
    }
}

/// Reads a line of plain text that is nothing but the name of a part, such as `NEXT STEPS`.
fn bare_label<'a>(line: &Line<'a>) -> Option<Label<'a>> {
    let Line::Text { indent: 0, text } = *line else {
        return None;
    };

    let is_only_words = text.chars().all(|c| c.is_alphabetic() || c == ' ');
    let names_a_part = matches!(meaning(text, Place::Title), Meaning::Part(_, Fit::Exact));
    (is_only_words && names_a_part).then(|| Label {
        name: text.to_owned(),
        rest: "",
        marked: true,
    })
}
