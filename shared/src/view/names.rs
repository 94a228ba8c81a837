//! Short names for sources, for headings and menus.

use crate::source::Location;

/// Names that say what something is for, and not which one it is.
const ROLES: [&str; 12] =
    ["source", "src", "base", "model", "weights", "checkpoint", "ckpt", "out", "output", "final", "best", "latest"];

/// The last part of a source's address.
pub fn short_name(source: &str) -> String {
    match source.parse::<Location>() {
        Ok(Location::Hub(path)) if path.path.is_empty() => path.repo,
        Ok(at) if !at.file_name().is_empty() => at.file_name(),
        _ => source.to_owned(),
    }
}

/// The same, after its folder's name if it says little alone, or is also that of one of `others`.
pub fn telling_name(source: &str, others: &[String]) -> String {
    let name = short_name(source);
    let is_vague = ROLES.contains(&name.split('.').next().unwrap_or_default());
    let is_taken = others.iter().any(|other| other != source && short_name(other) == name);
    let folder = source.parse::<Location>().map(|at| at.parent().file_name()).unwrap_or_default();
    if (is_vague || is_taken) && !folder.is_empty() { format!("{folder}/{name}") } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gains_its_folder_only_if_it_needs_it() {
        let sources = ["/d/gguf/source", "/d/a/sums.txt", "/d/b/sums.txt", "/d/llama", "/out", "hf://org/model"];
        let sources = sources.map(str::to_owned);
        let names = sources.each_ref().map(|source| telling_name(source, &sources));
        assert_eq!(names, ["gguf/source", "a/sums.txt", "b/sums.txt", "llama", "out", "org/model"]);
    }
}
