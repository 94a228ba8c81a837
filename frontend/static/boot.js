// Starts the viewer in the page.
import start from "./shardlens-frontend.js";

start().catch((error) => {
  document.getElementById("app").textContent = `Shardlens could not start: ${error}`;
});
