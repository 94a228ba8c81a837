//! What is wrong with a file that is not what its name says.

use crate::format::Format;
use crate::verdict::{Code, Finding};
use crate::{human, lfs};

/// What is wrong with a file of `actual` format under a name that promises `named`.
pub fn diagnose(bytes: &[u8], actual: Format, named: Option<Format>) -> Option<Finding> {
    let named = named?;
    let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
    let text = || String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    let (code, message) = match actual {
        Format::LfsPointer => {
            let size = lfs::Pointer::parse(&text()).map(|pointer| pointer.size);
            let target = size.map_or("the file".to_owned(), |size| human::count(size, "byte"));
            (Code::LfsPointer, format!("this is a Git LFS pointer to {target}, not the content; run `git lfs pull`"))
        }
        Format::WebPage => (
            Code::WrongFormat,
            format!(
                "this is a web page{}, not weights; download from the file's own address \
                 (on the Hub, /resolve/ instead of /blob/), logged in if need be",
                title(&text()).map(|title| format!(" titled {title:?}")).unwrap_or_default()
            ),
        ),
        // Raw `.bin` data may hold anything, and `torch.save` has written several containers.
        _ if actual == named || named == Format::Binary => return None,
        Format::Zip if named == Format::Pytorch => return None,
        Format::Pytorch if named == Format::Zip => return None,
        _ if bytes.is_empty() => (Code::Truncated, "the file is empty; download or copy it again".to_owned()),
        _ if zeros >= 8 => (
            Code::InvalidHeader,
            format!(
                "at least its first {} are zero: the file was allocated but its start never written; \
                 download or copy it again",
                human::count(zeros, "byte")
            ),
        ),
        Format::Unknown | Format::Text if !named.has_header() && named != Format::Zip => return None,
        Format::Text => (
            Code::WrongFormat,
            format!("this is text, not {named}; it starts {:?}. Download it again", human::clip(text().trim(), 60)),
        ),
        Format::Unknown => (
            Code::WrongFormat,
            format!("this is not {named}: it starts with the bytes {}", hex::encode(&bytes[..bytes.len().min(8)])),
        ),
        _ => (Code::WrongFormat, format!("this is a {actual} file, not {named}; rename or convert it")),
    };
    Some(Finding::error(code, message))
}

fn title(page: &str) -> Option<&str> {
    Some(page.split_once("<title>")?.1.split_once('<')?.0.trim())
}
