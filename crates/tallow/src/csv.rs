//! Users' text in CSV.

/// A cell that no spreadsheet takes for a formula, whichever separator it assumes. Control
/// characters other than tabs and line ends are spelled out, so that it cannot drive a terminal.
pub fn csv_text(text: &str) -> String {
    let mut safe = String::new();
    let mut starts_cell = true;
    for character in text.chars() {
        if starts_cell && "=+-@＝＋－＠".contains(character) {
            safe.push('\'');
        }
        if character.is_control() && !"\t\r\n".contains(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
        starts_cell = ";\t\r\n".contains(character) || (starts_cell && " \"".contains(character));
    }
    if safe.contains([',', ';', '"', '\t', '\r', '\n']) {
        format!("\"{}\"", safe.replace('"', "\"\""))
    } else {
        safe
    }
}
