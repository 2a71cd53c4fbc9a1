// The folder that this extension shares with the pod's agent.
const fs = require("fs");
const path = require("path");

const inFolder = (name) => path.join(process.env.DEBUGJOB_IDE_FOLDER, name);

exports.socket = inFolder("dap");

exports.status = () => JSON.parse(fs.readFileSync(inFolder("status.json"), "utf8"));

exports.touch = (name, secondsAgo = 0) => {
  const time = Date.now() / 1000 - secondsAgo;
  const known = fs.statSync(inFolder(name), { throwIfNoEntry: false });
  if (!known) fs.writeFileSync(inFolder(name), "");
  if (!known || known.mtimeMs / 1000 < time) fs.utimesSync(inFolder(name), time, time);
};

exports.noteChanged = (uris) =>
  fs.appendFileSync(inFolder("changed"), uris.map((uri) => `${uri.fsPath}\n`).join(""));
