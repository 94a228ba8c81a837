// Starts the viewer in the page, or a hashing worker: the same module does both.
import start from "./shardlens-frontend.js";

start().catch((error) => {
  if (!self.document) return self.reportError(error);
  document.getElementById("app").textContent = `Shardlens could not start: ${error}`;
});
