//! The threads that hash local files.
//!
//! Each thread gets an equal share of the bytes. At every step it picks the kernel that is fastest for
//! the number of files it has open, which for few files is the plain one. So hashing several files in
//! the lanes of one core is never slower than hashing them one after another.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::process::{Resource, getrlimit};

use super::kernel::{Kernel, Lane};
use super::schedule::{self, KernelSpeeds};
use super::stream::{Feed, Input, Stream};
use crate::source::NativeSource;
use crate::system;
use crate::work::{self, ResultSender};

/// Shared by the read-ahead buffers of all open files.
const BUFFER_BYTES: usize = 96 << 20;
const LARGEST_PIECE: usize = 32 << 20;

/// Files with the numbers under which their results come back.
type Queue<I> = VecDeque<(usize, I)>;

type Sender<I> = Arc<ResultSender<<<I as Input>::Feed as Feed>::Output>>;

struct HashWorkers<I: Input> {
    source: Arc<NativeSource>,
    sender: Sender<I>,
    speeds: KernelSpeeds,
    /// The files that each thread has yet to open, largest first.
    queues: Vec<Mutex<Queue<I>>>,
    /// The most files that one thread may hold open.
    open_files: usize,
    largest_piece: usize,
    cores: usize,
    working: AtomicUsize,
}

pub fn start<I: Input>(
    source: Arc<NativeSource>,
    files: Vec<(usize, I)>,
    threads: usize,
    kernel: Option<Kernel>,
    sender: Sender<I>,
) {
    // The rest of the descriptors are left to sockets, and to other work in the same server.
    let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| (limit as usize / 4).max(1));
    let sizes: Vec<u64> = files.iter().map(|(_, file)| file.size()).collect();
    let bins = schedule::balance(&sizes, threads.min(descriptors));
    let Some(longest) = bins.iter().map(Vec::len).max() else { return };
    let speeds = match kernel {
        Some(kernel) => KernelSpeeds::only(kernel),
        None if longest == 1 => KernelSpeeds::only(Kernel::Single),
        None => KernelSpeeds::measure(),
    };
    let cores = system::cores().min(threads);
    let (threads, open_files) = (bins.len(), descriptors / bins.len());
    let most_open = (threads * most_streams(speeds.best(longest)).min(open_files)).min(files.len());
    let mut files: Vec<Option<(usize, I)>> = files.into_iter().map(Some).collect();
    let workers = Arc::new(HashWorkers {
        source,
        sender,
        speeds,
        queues: bins.iter().map(|bin| Mutex::new(bin.iter().filter_map(|&n| files[n].take()).collect())).collect(),
        open_files,
        largest_piece: (BUFFER_BYTES / 2 / most_open).min(LARGEST_PIECE),
        cores,
        working: AtomicUsize::new(threads),
    });
    for index in 0..threads {
        let workers = workers.clone();
        work::start_worker(move || {
            Worker { workers: &workers, index, open: Vec::new() }.run();
            workers.working.fetch_sub(1, Relaxed);
        });
    }
}

/// How many of its `files` a thread opens: one for each lane. Near the end it opens all that are
/// left, so that they take turns in the lanes, end together, and leave no lane empty.
fn streams_for(kernel: Kernel, files: usize) -> usize {
    if files <= most_streams(kernel) { files } else { kernel.lanes() }
}

fn most_streams(kernel: Kernel) -> usize {
    2 * kernel.lanes() - 1
}

struct Worker<'a, I: Input> {
    workers: &'a HashWorkers<I>,
    index: usize,
    open: Vec<(usize, Stream<I::Feed>)>,
}

impl<I: Input> Worker<'_, I> {
    fn run(mut self) {
        while !self.workers.sender.is_abandoned() {
            while let Some((number, file)) = self.next_file() {
                match file.open(&self.workers.source, self.workers.largest_piece) {
                    Ok(stream) => self.open.push((number, stream)),
                    Err(error) => self.workers.sender.deliver(number, Err(error.into())),
                }
            }
            if self.open.is_empty() {
                return;
            }
            self.step();
        }
    }

    fn queue(&self, index: usize) -> MutexGuard<'_, Queue<I>> {
        self.workers.queues[index].lock().expect("no holder panics")
    }

    fn next_file(&self) -> Option<(usize, I)> {
        let mut own = self.queue(self.index);
        let files = self.open.len() + own.len();
        if files == 0 {
            // With nothing left of its own, it takes the smallest file that another thread has not opened.
            drop(own);
            return (0..self.workers.queues.len()).find_map(|index| self.queue(index).pop_back());
        }
        let wanted = streams_for(self.workers.speeds.best(files.min(self.workers.open_files)), files);
        own.pop_front_if(|_| self.open.len() < wanted.min(self.workers.open_files))
    }

    /// Fills the lanes with the files that have most bytes left, and hashes as many blocks as all of
    /// those have ready. A file that ends or fails is delivered instead, which ends the step.
    fn step(&mut self) {
        let kernel = self.workers.speeds.best(self.open.len());
        let width = kernel.lanes().min(self.open.len());
        self.open.sort_by_key(|(_, stream)| Reverse(stream.bytes_left()));
        let has_idle_core = self.open.len() <= 2 && self.workers.working.load(Relaxed) * 2 <= self.workers.cores;
        for lane in 0..width {
            let (_, stream) = &mut self.open[lane];
            if stream.blocks_ready() > 0 {
                continue;
            }
            if stream.is_at_end() {
                let (number, stream) = self.open.swap_remove(lane);
                return self.workers.sender.deliver(number, stream.finish());
            }
            match stream.refill(has_idle_core) {
                Ok(bytes) => self.workers.sender.count_bytes(bytes),
                Err(error) => return self.workers.sender.deliver(self.open.swap_remove(lane).0, Err(error.into())),
            }
        }
        let streams = &mut self.open[..width];
        let blocks = streams.iter().map(|(_, stream)| stream.blocks_ready()).min().unwrap_or(0);
        if blocks > 0 {
            kernel
                .compress(&mut streams.iter_mut().filter_map(|(_, stream)| stream.lane(blocks)).collect::<Vec<Lane>>());
        }
    }
}
