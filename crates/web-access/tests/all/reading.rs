use chital_web_access::{Content, first_page};
use encoding_rs::GBK;
use proptest::prelude::*;

use crate::rig::*;

const CHINESE: &str = "梅花鹿是一种中小型的鹿，生活在森林边缘和山地草原地区，以青草和树叶为食。";

fn paragraphs(topic: &str, count: usize) -> String {
    format!(
        "<p>The {topic} grazes at dawn, rests in the shade at noon, and keeps close to water in the dry months.</p>"
    )
    .repeat(count)
}

#[tokio::test]
async fn an_article_loses_its_surroundings_and_keeps_its_links_table_and_code() {
    let page = fetch_one(html(format!(
        r#"<title> Spotted
        deer </title><base href="https://zoo.test/animals/"><style>p {{}}</style>
        <nav><a href="/">Home</a></nav><div class="cookie-banner">We use cookies</div>
        <article><h2><a class=header href=#habits>Habits</a></h2>{}<p>See <a href="../map?a=1&amp;b=2">the map</a>, <a href="javascript:go()">not this</a>.
        <img src="data:image/gif;base64,AAAA" data-src="deer.jpg" alt="A stag"><img src="data:image/gif;base64,AAAA"></p>
        <table><tr><th>Year<th>Count<tr><td>2024<td>12</table><pre><code class="language-rust">let a = 1;</code></pre></article>
        <footer>All rights reserved</footer><script>track()</script>"#,
        paragraphs("chital", 8)
    )));
    let page = page.await.unwrap();
    assert_eq!(page.title.as_deref(), Some("Spotted deer"));
    for part in [
        "## Habits",
        "[the map](https://zoo.test/map?a=1&b=2), not this.",
        "![A stag](https://zoo.test/animals/deer.jpg)",
        "| Year | Count |",
        "| 2024 | 12 |",
        "```rust\nlet a = 1;\n```",
    ] {
        assert_has(text(&page), part);
    }
    for noise in ["Home", "cookies", "reserved", "track", "data:", "p {"] {
        assert!(!text(&page).contains(noise), "{noise} in {}", text(&page));
    }
}

#[tokio::test]
async fn a_page_that_is_more_than_an_article_is_converted_whole() {
    let article = format!("<article>{}</article>", paragraphs("chital", 8));
    let index: String = (0..200).map(|n| format!("<li><a href=/{n}>Report number {n}</a>")).collect();
    for (rest, part) in [
        (format!("<div class=comments>{}</div>", paragraphs("sambar", 5)), "The sambar"),
        ("<div class=sidebar><table><tr><td>Price<td>42</table></div>".into(), "| Price | 42 |"),
        (format!("<ul class=menu>{index}</ul>"), "[Report number 199](http://site.test:"),
    ] {
        let page = fetch_one(html(format!("{article}{rest}"))).await.unwrap();
        assert_has(text(&page), "The chital");
        assert_has(text(&page), part);
    }
}

#[tokio::test]
async fn the_main_part_is_enough_if_it_holds_the_content() {
    let menu = format!("<header><ul>{}</ul></header>", "<li><a href=/fr>Français</a>".repeat(30));
    let thread =
        format!("<article>{}</article><div class=comments>{}</div>", paragraphs("chital", 8), paragraphs("sambar", 5));
    let page =
        fetch_one(html(format!("<a href=/in>Log in</a><main><nav>Contents</nav>{menu}{thread}</main>"))).await.unwrap();
    assert!(text(&page).starts_with("The chital") && text(&page).contains("The sambar"), "{}", text(&page));
}

#[tokio::test]
async fn merged_cells_keep_their_columns_and_layout_tables_dissolve() {
    let page = fetch_one(html(
        "<table><tr><td><h1>Sales</h1><table>
        <tr><th>Region<th colspan=2>Half<tr><td rowspan=2>North<td>1<td>a|b<tr><td colspan=2>3<tr><td>South
        </table></table>",
    ));
    let page = page.await.unwrap();
    assert_eq!(page.title.as_deref(), Some("Sales"));
    assert_eq!(
        text(&page),
        "# Sales\n\n| Region | Half | Half |\n| ------ | ---- | ---- |\n| North | 1 | a\\|b |\n| North | 3 | [merged ←] |\n| South |  |  |"
    );
}

#[tokio::test]
async fn a_declared_charset_wins_and_an_undeclared_one_is_detected() {
    let gbk = |text: String| GBK.encode(&text).0.into_owned();
    let utf16: Vec<u8> = format!("\u{feff}{CHINESE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for answer in [
        typed("text/html; Charset=\"GB2312\"", gbk(format!("<meta charset=utf-8><p>{CHINESE}"))),
        html(gbk(format!("<meta http-equiv=Content-Type content='text/html; charset=gbk'><p>{CHINESE}"))),
        html(gbk(format!("<p>{CHINESE}"))),
        html(format!("<meta charset=utf-16><p>{CHINESE}")),
        typed("text/plain; charset=nonsense", gbk(CHINESE.into())),
        typed("application/octet-stream", utf16),
    ] {
        assert_eq!(text(&fetch_one(answer).await.unwrap()), CHINESE);
    }
    assert_eq!(text(&fetch_one(html(b"<meta charset=koi8-r>\xc4\xc1")).await.unwrap()), "да");
}

#[tokio::test]
async fn other_text_is_left_as_it_is() {
    for (content_type, body) in [
        ("application/json", "{\"a_b\": \"<b>*</b>\"}\n"),
        ("text/html", "{\"a_b\": [\"<b>*</b>\"]}"),
        ("application/vnd.ms-excel", "a,b\r\n1,2\r\n"),
        ("text/plain", "<html><b>source</b>"),
        ("text/plain", ""),
    ] {
        assert_eq!(text(&fetch_one(typed(content_type, body)).await.unwrap()), body);
    }
}

#[tokio::test]
async fn documents_and_images_come_as_they_are_with_their_true_type() {
    let sheet = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
    for (label, bytes, media_type) in [
        ("text/html", b"%PDF-1.7\n\xe2\xe3".as_slice(), "application/pdf"),
        ("application/octet-stream", b"PK\x03\x04\0\0xl/workbook.xml", sheet),
        ("application/msword", b"\xd0\xcf\x11\xe0\0\0", "application/msword"),
        ("image/jpeg", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png"),
    ] {
        let (server, rig) = (always(typed(label, bytes)), Rig::new(serde_json::json!({})));
        for _ in ["fetched", "cached"] {
            let content = rig.fetch(&at(&server, "/")).await.unwrap().content;
            assert_eq!(content, Content::File { media_type: media_type.into(), bytes: bytes.into() });
        }
    }
}

#[test]
fn a_page_ends_at_the_best_break() {
    assert_eq!(first_page("one two\n\nsix\nten more words", 14), "one two\n\n");
    assert_eq!(first_page("six\nten more words", 14), "six\nten more ");
}

proptest! {
    #[test]
    fn a_page_fits_and_gets_on(text in "[a鹿🦌。 \n]{0,60}", max in 0_usize..30) {
        let page = first_page(&text, max);
        prop_assert!(text.starts_with(page) && page.is_empty() == text.is_empty());
        prop_assert!(page.len() <= max || page.chars().count() == 1);
    }
}
