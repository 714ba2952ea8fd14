//! Changes a few elements of an XML part, for a copy that LibreOffice is to open.

use quick_xml::{
    Reader, Writer,
    events::{BytesStart, Event},
};

use crate::Error;

pub enum Edit {
    Keep,
    Remove,
    /// Keeps the element, and gives it an attribute of this name and value.
    Set(&'static str, String),
    /// Puts an empty element of this name, in the same namespace, in its place.
    Replace(&'static str),
}

/// An element's start tag.
pub struct Tag<'a>(&'a BytesStart<'a>);

impl Tag<'_> {
    pub fn name(&self) -> &str {
        self.0.local_name().into_inner()
    }

    /// The attribute's value, with its escapes left in.
    pub fn attribute(&self, name: &str) -> Option<String> {
        Some(self.0.try_get_attribute(name).ok()??.value.into_owned())
    }
}

/// Asks `edit` about each element. `appended` becomes the end of the root, since LibreOffice does not mind the order.
pub fn rewrite(xml: &[u8], appended: &str, mut edit: impl FnMut(Tag<'_>) -> Edit) -> Result<Vec<u8>, Error> {
    let (mut reader, mut writer) = (Reader::from_reader(xml), Writer::new(Vec::with_capacity(xml.len())));
    reader.config_mut().expand_empty_elements = true;
    let mut depth = 0_usize;
    loop {
        match reader.read_event().map_err(Error::damaged)? {
            Event::Start(tag) => match edit(Tag(&tag)) {
                Edit::Keep => {
                    depth += 1;
                    writer.write_event(Event::Start(tag))?;
                }
                Edit::Set(name, value) => {
                    depth += 1;
                    let kept = tag.attributes().flatten().filter(|attribute| attribute.key.into_inner() != name);
                    let kept = kept.chain([(name, value.as_str()).into()]);
                    writer.write_event(Event::Start(BytesStart::new(tag.name().into_inner()).with_attributes(kept)))?;
                }
                Edit::Remove => _ = reader.read_to_end(tag.name()).map_err(Error::damaged)?,
                Edit::Replace(name) => {
                    reader.read_to_end(tag.name()).map_err(Error::damaged)?;
                    let prefix = tag.name().into_inner().trim_end_matches(tag.local_name().into_inner());
                    writer.write_event(Event::Empty(BytesStart::new(format!("{prefix}{name}"))))?;
                }
            },
            Event::End(tag) => {
                depth = depth.saturating_sub(1);
                if depth == 0 {
                    writer.get_mut().extend(appended.bytes());
                }
                writer.write_event(Event::End(tag))?;
            }
            Event::Eof => return Ok(writer.into_inner()),
            other => writer.write_event(other)?,
        }
    }
}
