//! Reads one file from front to back, in the way that suits its file system.
//!
//! Cached data is read in small pieces by the thread that hashes it, so that it never leaves the
//! processor's cache. When reads turn out slow, or a core is idle, a thread of the file's own
//! reads ahead instead, in pieces that grow for as long as reads stay slow.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crate::system::{CACHE_LINE, lead_for_read};

const INLINE_PIECE: usize = 64 << 10;
const FIRST_AHEAD_PIECE: usize = 1 << 20;

/// Waiting this much longer than the page cache would take marks reads as slow.
const SLOW: Duration = Duration::from_millis(3);
const CACHED_BYTES_PER_SECOND: f64 = 1.5e9;

/// Bytes of a file. Unless it is the last, it is a whole number of blocks.
#[derive(Default)]
pub struct Piece {
    buffer: Vec<u8>,
    /// Where in `buffer` the bytes start.
    lead: usize,
    length: usize,
    pub is_last: bool,
}

impl Piece {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.lead..][..self.length]
    }
}

#[derive(Clone)]
struct Cursor {
    file: Arc<File>,
    /// What the file's size says is left.
    left: u64,
    /// Whether to stop there, although the file goes on.
    is_part: bool,
}

impl Cursor {
    /// Reads up to `most` bytes, and returns the seconds by which that was slower than the cache.
    fn read(&mut self, piece: &mut Piece, most: usize) -> io::Result<f64> {
        let wanted = match self.left.min(most as u64) as usize {
            rest if self.is_part => rest,
            // Asking for more than is left shows the end without another read.
            rest if rest > 0 && rest < most => (rest + 1).next_multiple_of(64),
            _ => most,
        };
        if piece.buffer.len() < CACHE_LINE + wanted {
            piece.buffer = vec![0; CACHE_LINE + wanted];
            // The pieces of a whole file start on cache lines.
            piece.lead = lead_for_read(&piece.buffer, 0);
        }
        let started = Instant::now();
        piece.length = 0;
        while piece.length < wanted && !piece.is_last {
            let count = match (&*self.file).read(&mut piece.buffer[piece.lead..][piece.length..wanted]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            piece.length += count;
            piece.is_last = count == 0 || count as u64 == self.left && piece.length < wanted;
            self.left = self.left.saturating_sub(count as u64);
        }
        piece.is_last |= self.is_part && self.left == 0;
        Ok(started.elapsed().as_secs_f64() - piece.length as f64 / CACHED_BYTES_PER_SECOND)
    }
}

enum Mode {
    /// `lag` is the seconds by which reads have fallen behind the page cache.
    Inline { cursor: Cursor, lag: f64 },
    /// Two pieces take turns: one is hashed while the other is filled.
    Ahead { empty: mpsc::Sender<Piece>, full: mpsc::Receiver<io::Result<Piece>> },
}

pub struct FileReader {
    mode: Mode,
    largest_piece: usize,
}

impl FileReader {
    /// Reads from where `file` stands. `size` bytes are left in it, or are the part of it that is wanted.
    pub fn new(file: Arc<File>, size: u64, is_part: bool, largest_piece: usize) -> Self {
        let largest_piece = (largest_piece / INLINE_PIECE).max(1) * INLINE_PIECE;
        Self { mode: Mode::Inline { cursor: Cursor { file, left: size, is_part }, lag: 0.0 }, largest_piece }
    }

    /// Replaces `piece` by the next.
    pub fn next(&mut self, piece: &mut Piece, has_idle_core: bool) -> io::Result<()> {
        match &mut self.mode {
            Mode::Inline { cursor, lag } => {
                *lag = (*lag + cursor.read(piece, INLINE_PIECE)?).max(0.0);
                let pays = *lag > SLOW.as_secs_f64() || has_idle_core && cursor.left > 8 * FIRST_AHEAD_PIECE as u64;
                // Without a thread to be had, reading stays where it is.
                if pays
                    && !piece.is_last
                    && let Ok(ahead) = read_ahead(cursor.clone(), self.largest_piece)
                {
                    self.mode = ahead;
                }
            }
            Mode::Ahead { empty, full } => {
                _ = empty.send(std::mem::take(piece));
                *piece = full.recv().map_err(io::Error::other)??;
            }
        }
        Ok(())
    }
}

fn read_ahead(mut cursor: Cursor, largest_piece: usize) -> io::Result<Mode> {
    let ((empty, to_fill), (filled, full)) = (mpsc::channel(), mpsc::channel());
    std::thread::Builder::new().name("read".to_owned()).stack_size(128 << 10).spawn(move || {
        let mut size = FIRST_AHEAD_PIECE.min(largest_piece);
        for mut piece in std::iter::once(Piece::default()).chain(to_fill) {
            let lag = cursor.read(&mut piece, size);
            if lag.as_ref().is_ok_and(|&lag| lag > SLOW.as_secs_f64()) {
                size = (size * 4).min(largest_piece);
            }
            let is_over = piece.is_last || lag.is_err();
            if filled.send(lag.map(|_| piece)).is_err() || is_over {
                break;
            }
        }
    })?;
    Ok(Mode::Ahead { empty, full })
}
