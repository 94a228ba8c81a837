//! End to end: the real binary, against real files, servers, a browser and Slurm.
//! `scripts/test` installs what these need.

mod caches;
mod check;
mod claims;
mod conversion;
mod diff;
mod fingerprint;
mod folders;
mod free_text;
mod gate;
mod hash;
mod headers;
mod jobs;
mod kernels;
mod links;
mod manifests;
mod model_pages;
mod outputs;
mod pytorch;
mod quant;
mod receipts;
mod remote;
mod rewrites;
mod samples;
mod scan;
mod server;
mod sharing;
mod size;
mod slurm;
mod stored;
mod strict;
mod support;
mod verify;
mod viewer;
