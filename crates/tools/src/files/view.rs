//! `view_image`: a picture, or the pages of a document with the faults that show on them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_agent::{Arguments, Concurrency, Tool, ToolContext, ToolError, ToolOutput, blocking, image, prompt};
use chital_policy::Action;
use chital_protocol::{ToolSpec, text};
use chital_workspace::{Opened, read_at_most};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    attach_image,
    documents::{Converter, Document, Failure, Format, Layout, PageKind, sniff},
    unless_stopped,
};

const MAX_CONTACT_SHEETS: usize = 3;

pub struct ViewImage {
    pub converter: Arc<Converter>,
    pub has_vision: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    image_path: String,
    page: Option<usize>,
    sheet: Option<String>,
}

enum Subject {
    Picture(Vec<u8>),
    Document(Document),
}

/// Which pages of a document to look at.
#[derive(Clone, Copy)]
pub(crate) enum Pages {
    One(usize),
    /// As many as fit on this many contact sheets.
    All(usize),
}

#[async_trait]
impl Tool for ViewImage {
    fn spec(&self) -> ToolSpec {
        let description = if self.has_vision { prompt!("view_image") } else { prompt!("view_image_as_text") };
        ToolSpec::of::<Input>("view_image", description)
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::ReadOnly
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        arguments.texts("image_path").take(1).map(Action::Read).collect()
    }

    fn deadline(&self) -> Duration {
        super::DEADLINE
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (Input { image_path, page, sheet }, own, has_vision) =
            (arguments.parse()?, context.clone(), self.has_vision);
        let (path, subject) = blocking(move || read(&own, &image_path, has_vision)).await?;
        let cannot = |why| format!("{path} cannot be shown: {why}").into();
        match subject {
            Subject::Picture(bytes) => {
                let mut output = ToolOutput::default();
                let size = attach_image(bytes, &mut output).await.map_err(|fault| format!("{path} {fault}"))?;
                output.result.text = format!("{path} ({size})");
                Ok(output)
            }
            Subject::Document(picture) if picture.format().is_picture() && !has_vision => {
                Ok(unless_stopped(&context.stop, self.converter.text(&picture)).await?.map_err(cannot)?.into())
            }
            Subject::Document(document) => {
                // Models send 0 or an empty string for an argument that they do not need.
                let cells = sheet.filter(|sheet| !sheet.trim().is_empty());
                let pages =
                    page.filter(|page| *page > 0 && cells.is_none()).map_or(Pages::All(MAX_CONTACT_SHEETS), Pages::One);
                let view = self.view(&path, &document, pages, cells.as_deref());
                unless_stopped(&context.stop, view).await?.map_err(cannot)
            }
        }
    }
}

impl ViewImage {
    /// Returns the pictures, if the model can see them, and a text with the findings.
    pub(crate) async fn view(
        &self,
        path: &str,
        document: &Document,
        pages: Pages,
        cells: Option<&str>,
    ) -> Result<ToolOutput, Failure> {
        let rendering = self.converter.render(document, cells).await?;
        let (layout, mut output) = (&rendering.layout, ToolOutput::default());
        let (pictures, shown) = match pages {
            Pages::One(page) if page > layout.count => {
                return Err(Failure::other(format!("There is no such page: it has {}.", count(layout))));
            }
            _ if !self.has_vision => (Vec::new(), layout.count),
            Pages::One(page) => (vec![self.converter.page(&rendering, page).await?], 1),
            Pages::All(most) => self.converter.overview(&rendering, most).await?,
        };
        for picture in pictures {
            attach_image(picture, &mut output).await.map_err(Failure::other)?;
        }
        output.result.text = format!("{}\n{}", heading(path, layout, pages, shown), findings(layout, pages));
        Ok(output)
    }
}

fn count(layout: &Layout) -> String {
    let noun = match layout.kind {
        PageKind::Page => "page",
        PageKind::Slide => "slide",
        PageKind::Sheet => "sheet",
    };
    text::count(layout.count, noun)
}

fn heading(path: &str, layout: &Layout, pages: Pages, shown: usize) -> String {
    let title = |page: usize| layout.pages.get(page - 1).map_or_else(|| format!("Page {page}"), |it| it.title.clone());
    match pages {
        Pages::One(page) => format!("{} of {path}, which has {}.", title(page), count(layout)),
        _ if layout.kind == PageKind::Sheet => format!("{path}: {}.", (1..=shown).map(title).join(", ")),
        _ if shown < layout.count => format!("{path} has {}, and the first {shown} are shown.", count(layout)),
        _ => format!("{path} has {}.", count(layout)),
    }
}

fn findings(layout: &Layout, pages: Pages) -> String {
    let wanted = if let Pages::One(page) = pages { Some(page) } else { None };
    let findings =
        layout.findings.iter().filter(|it| wanted.is_none() || it.page.is_none() || it.page == wanted).collect_vec();
    let list = text::list(findings.iter().map(ToString::to_string));
    let unseen = (wanted.unwrap_or(layout.count) > layout.pages.len())
        .then(|| format!("\nOnly the first {} pages were inspected.", layout.pages.len()));
    (if list.is_empty() { prompt!("layout_is_sound") } else { list }) + &unseen.unwrap_or_default()
}

/// Returns the real path too. For a model without vision, a picture is a document to be read by OCR.
fn read(context: &ToolContext, path: &str, has_vision: bool) -> Result<(String, Subject), ToolError> {
    let files = context.files();
    let Opened { file, size, path, .. } = files.open_file(&files.lookalike(path).unwrap_or_else(|| path.into()))?;
    let mut bytes = read_at_most(&file, chital_documents::SNIFFED_BYTES as u64)?;
    if sniff(&bytes, &path).is_some_and(|format| format != Format::Image || !has_vision)
        && let Some((path, document)) = super::document(&files, &path)?
    {
        return Ok((path, Subject::Document(document)));
    }
    if !has_vision {
        return Err(format!("{path} is not a picture or a document").into());
    }
    if size > image::MAX_BYTES {
        let (size, limit) = (text::size(size), text::size(image::MAX_BYTES));
        return Err(format!("{path} is {size}, and the limit is {limit}; scale it down").into());
    }
    bytes.extend(read_at_most(file, size)?);
    Ok((path, Subject::Picture(bytes)))
}
