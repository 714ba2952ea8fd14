//! A Jupyter notebook as its cells and their outputs. Plots become marks, in place of megabytes of Base64.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::{
    Error,
    markdown::{Markdown, annotation},
};

const PLOT_LIBRARIES: [&str; 4] = ["plotly", "vega", "bokeh", "holoviews"];
static TERMINAL_COLOURS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\x1B\[[0-9;]*[A-Za-z]").ok());
static INLINE_DATA: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new("data:[a-z]+/[a-z+]+;base64,[A-Za-z0-9+/=]+").ok());

pub fn read(bytes: &[u8], out: &mut Markdown) -> Result<(), Error> {
    let notebook: Value =
        serde_json::from_str(&chital_workspace::encoding::decode(bytes)?.0).map_err(Error::damaged)?;
    // Version 3 keeps its cells in a worksheet.
    let cells = notebook["cells"].as_array().or(notebook["worksheets"][0]["cells"].as_array());
    let metadata = &notebook["metadata"];
    let language = metadata["language_info"]["name"].as_str().or(metadata["kernelspec"]["language"].as_str());
    for (cell, number) in cells.ok_or_else(|| Error::damaged("it has no cells"))?.iter().zip(1_u64..) {
        let (kind, source) =
            (cell["cell_type"].as_str().unwrap_or("raw"), text(&cell["source"]) + &text(&cell["input"]));
        out.block(&format!("[Cell {number}: {kind}]"));
        match kind {
            "code" => out.line(&fenced(&source, language.unwrap_or(""))),
            _ => out.line(&without(&INLINE_DATA, &source, "data:…")),
        }
        for output in cell["outputs"].as_array().into_iter().flatten() {
            out.block(&format!("[Output]\n{}", output_text(output)?));
        }
    }
    Ok(())
}

fn output_text(output: &Value) -> Result<String, Error> {
    let data = &output["data"];
    let (html, plain) = (text(&data["text/html"]), text(&data["text/plain"]) + &text(&output["text"]));
    let is_picture = |kind: &&String| kind.starts_with("image/") || PLOT_LIBRARIES.iter().any(|it| kind.contains(it));
    let picture = data.as_object().into_iter().flat_map(|it| it.keys()).find(is_picture);
    Ok(if picture.is_some() || output["png"].is_string() {
        annotation("Image", &plain)
    } else if let Some(lines) = output["traceback"].as_array() {
        let summary = format!("{}: {}", text(&output["ename"]), text(&output["evalue"]));
        let traceback = lines.iter().map(text).join("\n");
        fenced(&without(&TERMINAL_COLOURS, if traceback.is_empty() { &summary } else { &traceback }, ""), "")
    } else {
        // Such a text only names an object, which another form shows.
        let is_stand_in = plain.is_empty() || plain.starts_with('<') && plain.trim_end().ends_with('>');
        let rich = if is_stand_in || html.contains("<table") { rich_output(data, &html)? } else { String::new() };
        if rich.is_empty() { fenced(&without(&TERMINAL_COLOURS, &plain, ""), "") } else { rich }
    })
}

fn rich_output(data: &Value, html: &str) -> Result<String, Error> {
    let markdown = text(&data["text/markdown"]) + &text(&data["text/latex"]);
    match &data["application/json"] {
        _ if !markdown.is_empty() => Ok(markdown),
        Value::Null => chital_html::document(html).map_err(Error::Limit),
        json => Ok(fenced(&json.to_string(), "json")),
    }
}

/// A notebook stores a text as one string, or as a list of its lines.
fn text(value: &Value) -> String {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str).collect()
}

fn without(pattern: &Option<Regex>, text: &str, replacement: &str) -> String {
    pattern.as_ref().map_or(text.into(), |pattern| pattern.replace_all(text, replacement)).into()
}

fn fenced(code: &str, language: &str) -> String {
    let longest = code.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", code.trim_end())
}
