//! Opens each delivered web page once, and fails it for the errors in its console.

use chital_agent::{Run, ThreadState, prompt};
use chital_protocol::{Area, Check, CheckKind, FilePath, Unchecked, text};
use itertools::Itertools;

use crate::{CheckRunner, deliverables::is_copy_of_upload, wording::request::UserRequest};

const MAX_PAGES: usize = 10;
/// How many of the user's own pages are opened, to tell the agent's errors from those that were there before.
const MAX_ORIGINALS: usize = 2;
const MAX_LISTED: usize = 8;

/// What a page's console showed.
pub struct PageErrors {
    pub errors: Vec<String>,
    /// An address that the page needs and that was out of reach. Errors that might follow from that are left out.
    pub lacks: Option<String>,
}

pub async fn check(run: &Run<'_>, runner: &dyn CheckRunner) -> (Vec<Check>, Vec<Unchecked>) {
    let request = UserRequest::new(run.session.state().request());
    let (mut pages, originals) = run.session.writer().with_state(|thread| (delivered(thread), uploaded(thread)));
    pages.retain(|path| !request.wants_faulty(path));
    let (mut checks, mut unchecked) = (Vec::new(), Vec::new());
    for path in pages.iter().take(MAX_PAGES) {
        let mut leave = |detail: String| unchecked.push(Unchecked::WebPage { path: path.clone(), detail });
        let PageErrors { mut errors, lacks } = match runner.open_page(path, run).await {
            Ok(opened) => opened,
            Err(why) => {
                leave(why);
                continue;
            }
        };
        for original in &originals {
            if !errors.is_empty()
                && let Ok(before) = runner.open_page(original, run).await
            {
                errors.retain(|error| !before.errors.iter().any(|old| without_places(old) == without_places(error)));
            }
        }
        match lacks.filter(|_| errors.is_empty()) {
            Some(url) => leave(format!("it needs {}, and was opened without a network", text::one_line(&url, 200))),
            None if errors.is_empty() => checks.push(Check::new(CheckKind::WebPage, path, Ok(String::new()))),
            None => {
                let listed =
                    text::first_few(errors.iter().map(|error| text::one_line(error, 400)), MAX_LISTED).join("\n");
                checks.push(Check::new(CheckKind::WebPage, path, Err(prompt!("mend_page", errors = listed))));
            }
        }
    }
    let files = pages.len().saturating_sub(MAX_PAGES);
    unchecked.extend((files > 0).then_some(Unchecked::Formats { files }));
    (checks, unchecked)
}

/// The pages that the run has made, the topmost first. Those that a build or a server has yet to fill in are left out.
fn delivered(thread: &ThreadState) -> Vec<String> {
    let projects =
        thread.files.iter().filter_map(|(path, _)| Some(path.mounted().strip_suffix("package.json")?.to_owned()));
    let projects = std::cell::LazyCell::new(|| projects.collect_vec());
    let is_source = |path: &String| {
        let is_built = ["/dist/", "/build/"].iter().any(|folder| path.contains(folder));
        path.contains("/templates/") || !is_built && projects.iter().any(|folder| path.starts_with(folder))
    };
    let new = thread.new_files(Area::Outputs).filter(|path| is_page(path) && !is_copy_of_upload(thread, path));
    new.map(FilePath::mounted).filter(|path| !is_source(path)).sorted_by_key(|path| path.matches('/').count()).collect()
}

fn uploaded(thread: &ThreadState) -> Vec<String> {
    let paths = thread.files.iter().map(|(path, _)| path).filter(|path| path.area() == Some(Area::Uploads));
    paths.filter(|path| is_page(path)).take(MAX_ORIGINALS).map(FilePath::mounted).collect()
}

fn is_page(path: &FilePath) -> bool {
    let name = path.to_string().to_lowercase();
    name.ends_with(".html") || name.ends_with(".htm")
}

/// An error without what differs between two copies of a page: their folders, and where it was thrown.
fn without_places(error: &str) -> String {
    let message = error.split(" at ").next().unwrap_or(error);
    message.split(' ').map(|word| word.rsplit('/').next().unwrap_or(word)).join(" ")
}
