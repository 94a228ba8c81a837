// Starts a worker. Its first message is the module if another worker has compiled that already, and else null.
import start from "./shardlens-worker.js";

const begin = ({ data }) => start({ module_or_path: data ?? undefined }).catch((error) => self.reportError(error));
self.addEventListener("message", begin, { once: true });
