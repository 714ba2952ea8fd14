use super::*;

fn page(body: &str) -> String {
    match web_page(body, &"https://site.test/a/".parse().unwrap()).unwrap() {
        Page::Text { markdown, .. } => markdown,
        Page::Redirect(target) => panic!("{target}"),
    }
}

fn prose() -> String {
    "<p>The pump is primed, run for a minute, and then drained again.</p>".repeat(20)
}

#[test]
fn formatting_that_changes_the_meaning_is_marked() {
    for (html, expected) in [
        ("5 x 10<sup>6</sup> of H<sub>2</sub>O", "5 x 10<sup>6</sup> of H<sub>2</sub>O"),
        ("<span style='vertical-align: super'>2</span>", "<sup>2</sup>"),
        ("<strike>90</strike> <del>80</del><ins>70</ins>", "<s>90</s> <del>80</del><ins>70</ins>"),
        ("<style>.a,.was{text-decoration:line-through}</style><span class=was>90</span>70", "<s>90</s>70"),
        ("<style>@media print{.a{top:0}.b{display:none}}</style><span class=b>seen</span>", "seen"),
        ("<font style='DISPLAY: none !important'>7003</font>1,200", "<hidden>7003</hidden>1,200"),
        ("a <em>net</em> price_list of 2*3 <b>[sic]</b>", "a net price_list of 2*3 [sic]"),
        ("<style>/* old */ span.q{vertical-align:super}</style>10<span class=q>6</span>", "10<sup>6</sup>"),
        (
            "<style>.tab{display:none}.tab.on{display:block}</style><span class='tab on'>a</span><span class=tab>b</span>",
            "a<hidden>b</hidden>",
        ),
        ("5 <font face=Symbol>m</font>g", "5 μg"),
        ("<center>56</center><center>78</center><button>1</button><button>2</button>", "56\n\n78\n\n1 2"),
        ("<span style='display:block'>17</span><span style='display: block'>18</span>", "17\n\n18"),
        (
            &format!(
                "<font style='font-family: {}; text-decoration: line-through'>900</font>700",
                "Arial, ".repeat(40)
            ),
            "<s>900</s>700",
        ),
        ("<span hidden>a<span hidden>b</span></span>c", "<hidden>ab</hidden>c"),
        ("<span class='hidden md:inline'>seen</span>", "seen"),
        ("<ul hidden><li>one</ul>", "- <hidden>one</hidden>"),
    ] {
        assert_eq!(page(html), expected);
    }
    assert!(
        page("<table><tr><th>A<th>B<tr hidden><td>1<td>2</table>")
            .ends_with("| <hidden>1</hidden> | <hidden>2</hidden> |")
    );
    assert!(!page(&format!("<div style='visibility:hidden'>{}</div>", prose())).contains("<hidden>"));
}

#[test]
fn formulas_keep_their_grouping_and_appear_once() {
    let fraction = "<mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><msup><mi>b</mi><mn>2</mn></msup></mfrac>";
    assert_eq!(page(&format!("<math>{fraction}</math>")), r"$\frac{a+1}{b^{2}}$");
    let katex = "<span class=katex><math><mi>x</mi><annotation encoding='application/x-tex'>x_1</annotation></math>\
                 <span class=katex-html>x1</span></span>";
    assert_eq!(page(katex), "$x_1$");
}

#[test]
fn lines_of_code_stay_apart() {
    for lines in [
        "<code><div>cd a</div><div>make</div></code>",
        "<code>cd a</code><code>make</code>",
        "<div>cd a</div>\n<div>make</div>",
        "<div><div>cd a<br></div></div><div>make</div>",
    ] {
        assert_eq!(page(&format!("<pre>{lines}</pre>")), "```\ncd a\nmake\n```", "{lines}");
    }
}

#[test]
fn what_is_not_text_leaves_a_note() {
    for (html, expected) in [
        ("<svg><title>Included</title><path/></svg>", "[Icon: Included]"),
        ("<i class=cross aria-label='Not included'></i>", "[Icon: Not included]"),
        ("<svg><text>North</text><text>12%</text></svg>", "[Image: North; 12%]"),
        ("<iframe src=map></iframe>", "[Frame: https://site.test/a/map]"),
        ("<select><option>S<option selected>M</select><input type=checkbox checked>gift", "[Choice: M]☑ gift"),
        ("a<img src='data:,' alt=''><img src='data:,'>", "a[Image]"),
    ] {
        assert_eq!(page(html), expected);
    }
    assert!(page("<div>Loading…</div><script src=app.js></script>").ends_with(NEEDS_SCRIPTS));
}

#[test]
fn an_article_keeps_its_date_asides_and_tabs_and_the_site_leaves_a_note() {
    let menu = "<a href=/x>Products</a>".repeat(5);
    let text = page(&format!(
        "<div>{menu}</div><article><header><h1>Pumps</h1><time>9 March</time></header>{}<aside>Never run it dry.</aside>\
         <div role=tabpanel hidden>Use brew.</div></article><ul>{}</ul><footer>Imprint</footer>",
        prose(),
        "<li><a href=a.pdf>Annex</a>".repeat(5),
    ));
    for part in ["9 March", "Never run it dry.", "<hidden>Use brew.</hidden>", "Annex", "[Left out: 47 characters"] {
        assert!(text.contains(part), "{part} in {text}");
    }
    assert!(!text.contains("Products") && !text.contains("Imprint"), "{text}");
}

#[test]
fn a_merged_figure_counts_once_and_a_nested_table_leaves_its_row_whole() {
    let text = page("<table><tr><th>A<th>B<tr><td rowspan=2>500<td>x<tr><td><table><tr><td>1<td>2</table></table>");
    assert!(text.ends_with("| 500 | x |\n| [merged ↑] | 1 2 |"), "{text}");
}

#[test]
fn a_grid_without_a_header_keeps_its_columns() {
    let ledger = page(
        "<table><tr><td>Item<td>Debit<td>Credit<tr><td>Rent<td>500<td><tr><td><table><tr><td>Sale</table><td><td>500</table>",
    );
    assert!(ledger.contains("| Rent | 500 |  |") && ledger.ends_with(" |  | 500 |"), "{ledger}");
    assert!(page("<table><tr><td>x<td>y<td rowspan=2>North<tr><td>z</table>").ends_with("| z |  | North |"));
}
