//! As much of a WebSocket client (RFC 6455) as a browser on this machine needs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

pub struct Socket(BufReader<TcpStream>);

impl Socket {
    pub fn connect(port: u16, path: &str) -> Self {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_nodelay(true).unwrap();
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
             Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert!(head[0].contains(" 101 "), "{head:?}");
        Self(reader)
    }

    pub fn send(&mut self, text: &str) {
        let length = match u16::try_from(text.len()).unwrap() {
            short @ ..126 => vec![0x80 | short as u8],
            long => [&[0x80 | 126][..], &long.to_be_bytes()].concat(),
        };
        // Any mask will do but one of zeros, at which Firefox hangs up.
        let masked: Vec<_> = text.bytes().map(|byte| byte ^ 1).collect();
        self.0.get_mut().write_all(&[&[0x81][..], &length, &[1; 4], &masked].concat()).unwrap();
    }

    pub fn receive(&mut self) -> Vec<u8> {
        let head = self.take(2);
        assert_eq!(head[0], 0x81, "not a whole text frame");
        let number = |bytes: Vec<u8>| bytes.into_iter().fold(0, |high, low| high << 8 | usize::from(low));
        let length = match head[1] {
            126 => number(self.take(2)),
            127 => number(self.take(8)),
            short => short.into(),
        };
        self.take(length)
    }

    fn take(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).expect("the browser ended");
        bytes
    }
}
