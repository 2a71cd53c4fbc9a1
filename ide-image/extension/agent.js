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

// Of a folder, only the files that it has now: the program may write its output there later.
const filesAt = (place) =>
  fs.lstatSync(place, { throwIfNoEntry: false })?.isDirectory()
    ? fs.readdirSync(place).flatMap((name) => filesAt(path.join(place, name)))
    : [place];

exports.noteChanged = (uris) => {
  const lines = uris.flatMap((uri) => filesAt(uri.fsPath)).map((file) => `${file}\n`);
  fs.appendFileSync(inFolder("changed"), lines.join(""));
};
