//! The rates as an SVG picture, each row scaled to its fastest.

const SYSTEMS: [(&str, &str); 3] = [
    ("termlink", "#1a7f64"),
    ("Redis", "#b8534b"),
    ("NATS", "#7b86a0"),
];
const ROW: usize = 58;
const LABELS: usize = 230;
const LONGEST: f64 = 380.0;

pub(crate) fn draw(rows: &[(&str, [f64; 3])]) -> String {
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-weight="bold">Messages a second; each row has its own scale</text>
"##,
        40 + rows.len() * ROW
    );
    for (top, (name, rates)) in (40..).step_by(ROW).zip(rows) {
        let fastest = rates.iter().copied().fold(1.0, f64::max);
        svg += &format!("<text x=\"12\" y=\"{}\">{name}</text>\n", top + 26);
        for (y, ((system, colour), rate)) in (top..).step_by(15).zip(SYSTEMS.iter().zip(rates)) {
            let width = (LONGEST * rate / fastest) as usize;
            svg += &format!(
                "<rect x=\"{LABELS}\" y=\"{y}\" width=\"{width}\" height=\"13\" fill=\"{colour}\"/><text x=\"{}\" y=\"{}\">{system} {rate:.0}</text>\n",
                LABELS + width + 6,
                y + 11
            );
        }
    }
    svg + "</svg>\n"
}
