//! A relay on loopback that stands before one of the tests' servers, and may spoil or replace its answers.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// Gives its own address. `change` gets each request's head in lower case, and the bytes of the server's answer.
pub fn relay(server: &str, change: impl Fn(&str, Vec<u8>) -> Vec<u8> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = server.trim_start_matches("http://").to_owned();
    let serve = Arc::new(move |mut client: TcpStream| {
        let lines = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head: String = lines.map(|line| line + "\r\n").collect();
        let (mut upstream, mut answer) = (TcpStream::connect(&server)?, Vec::new());
        upstream.write_all(format!("{head}connection: close\r\n\r\n").as_bytes())?;
        upstream.read_to_end(&mut answer)?;
        client.write_all(&change(&head.to_lowercase(), answer))
    });
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || serve(client));
        }
    });
    url
}

/// A relay that drops the first connection of each request: before the answer, or else just before its end.
pub fn dropping(server: &str, is_midway: bool) -> String {
    let seen = Mutex::new(HashSet::new());
    relay(server, move |head, mut answer| {
        // A read that resumes has the same end.
        let range_end = head.lines().find_map(|line| Some(line.strip_prefix("range:")?.split_once('-')?.1));
        if seen.lock().unwrap().insert(format!("{:?} {range_end:?}", head.lines().next())) {
            answer.truncate(if is_midway { answer.len() - 1 } else { 0 });
        }
        answer
    })
}
