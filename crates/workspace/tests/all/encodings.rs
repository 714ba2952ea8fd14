use chital_workspace::encoding::decode;

const TABLE: &str = "城市,销售额\r\n北京,120\r\n上海,98\r\n";

#[test]
fn text_reads_correctly_and_goes_back_to_the_same_bytes() {
    let marked = format!("\u{feff}{TABLE}");
    let files: [(&str, Vec<u8>); 5] = [
        ("UTF-8", TABLE.into()),
        ("UTF-8 with a BOM", marked.clone().into()),
        ("UTF-16LE with a BOM", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE with a BOM", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("GBK", encoding_rs::GBK.encode(TABLE).0.into()),
    ];
    for (name, bytes) in files {
        let (text, charset) = decode(&bytes).unwrap();
        assert_eq!((&*text, &*charset.to_string()), (TABLE, name));
        assert_eq!(charset.encode(&text).unwrap(), bytes);
    }
}

#[test]
fn the_first_chinese_may_come_late() {
    let text = format!("{}{TABLE}", "1,2\n".repeat(100_000));
    assert!(decode(&encoding_rs::GBK.encode(&text).0).unwrap().0 == text);
    assert!(decode(TABLE.repeat(10_000).as_bytes()).unwrap().0 == TABLE.repeat(10_000));
}

#[test]
fn a_file_cut_in_mid_character_keeps_its_encoding() {
    assert_eq!(decode(&TABLE.as_bytes()[..12]).unwrap().0, "城市,销\u{fffd}");
}

#[test]
fn a_character_that_the_encoding_lacks_is_not_replaced() {
    let (text, charset) = decode(b"Le caf\xe9 est pr\xeat, d\xe9j\xe0.").unwrap();
    assert_eq!(text, "Le café est prêt, déjà.");
    assert_eq!(charset.encode("中"), None);
}

#[test]
fn one_damaged_byte_leaves_the_rest_of_utf8_readable() {
    let log = "订单 已 处理\n".repeat(200).into_bytes();
    for damaged in [1, 1000, 3000] {
        let (text, charset) = decode(&[&log[..damaged], b"\xff", &log[damaged..]].concat()).unwrap();
        assert!(text.matches("订单 已 处理").count() >= 199 && charset.is_guess(), "{damaged}");
    }
}

#[test]
fn a_short_name_in_gbk_is_read() {
    for name in ["报告.txt", "合同.docx", "销售数据.xlsx"] {
        assert_eq!(decode(&encoding_rs::GBK.encode(name).0).unwrap().0, name);
    }
}
