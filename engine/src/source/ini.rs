//! The INI files in which the clients of the Hub and of AWS keep their profiles.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;

use configparser::ini::Ini;

pub type Section = HashMap<String, String>;

/// The settings that have a value. `None` if there is no such file or section.
pub fn section(file: &Path, name: &str) -> Result<Option<Section>, String> {
    let text = match std::fs::read_to_string(file) {
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("{} cannot be read: {error}", file.display())),
    };
    let mut parser = Ini::new_cs();
    // A secret may hold `#` or `;`.
    parser.set_inline_comment_symbols(Some(&[]));
    let mut sections = parser.read(text).map_err(|error| format!("{} cannot be read: {error}", file.display()))?;
    let with_value = |(key, value): (String, Option<String>)| {
        Some((key.to_ascii_lowercase(), value.filter(|value| !value.is_empty())?))
    };
    Ok(sections.remove(name).map(|settings| settings.into_iter().filter_map(with_value).collect()))
}
