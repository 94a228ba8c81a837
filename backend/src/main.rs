//! The `shardlens` binary.

fn main() {
    shardlens::run(std::env::args_os().collect(), None)
}
