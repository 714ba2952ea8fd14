//! The fuzz target for a supervisor's messages. It shares a sandbox with the agent's commands, so it is not trusted.

use chital_sandbox::wire::{Link, Report, Transport};
use tokio::io::AsyncReadExt;

use crate::{block_on, piece_size};

/// The input is the first stream's bytes after the greeting. Checks that yamux frame boundaries do not matter.
pub fn wire(input: &[u8]) {
    let stream = [b"\0\0\0\x08\"Ready\"\n", input].concat();
    let whole = reports(&stream, stream.len());
    assert_eq!(whole, reports(&stream, piece_size(input) * 8));
    assert!(whole.iter().map(|(_, raw)| raw.len()).sum::<usize>() <= input.len());
}

fn reports(stream: &[u8], piece: usize) -> Vec<(String, Vec<u8>)> {
    const OPEN: u8 = 1;
    const CLOSE: u8 = 4;
    let frame =
        |flags, data: &[u8]| [&[0, 0, 0, flags, 0, 0, 0, 1], &(data.len() as u32).to_be_bytes()[..], data].concat();
    let frames = [frame(OPEN, &[])].into_iter().chain(stream.chunks(piece).map(|data| frame(0, data)));
    let bytes: Vec<u8> = frames.chain([frame(CLOSE, &[])]).flatten().collect();
    block_on(async {
        // The connection stays open, as it does while a supervisor is running.
        let (silence, _other_end) = tokio::io::duplex(1);
        let transport = Transport::new(std::io::Cursor::new(bytes).chain(silence), tokio::io::sink());
        let Link { mut receiver, driver, sender: _sender, connections: _connections, .. } =
            Link::accept(transport).await.unwrap();
        tokio::spawn(driver);
        let mut reports = Vec::new();
        while let Some((report, raw)) = receiver.receive::<Report>().await {
            reports.push((format!("{report:?}"), raw.to_vec()));
        }
        reports
    })
}
