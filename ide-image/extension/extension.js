const fs = require("fs");
const path = require("path");
const vscode = require("vscode");
const agent = require("./agent");
const breakpoints = require("./breakpoints");
const debugging = require("./debugging");
const idleness = require("./idleness");

function followEdits(context) {
  context.subscriptions.push(
    vscode.workspace.onDidSaveTextDocument((document) => agent.noteChanged([document.uri])),
    vscode.workspace.onDidSaveNotebookDocument((notebook) => agent.noteChanged([notebook.uri])),
    vscode.workspace.onDidCreateFiles((event) => agent.noteChanged(event.files)),
    vscode.workspace.onDidDeleteFiles((event) => agent.noteChanged(event.files)),
    vscode.workspace.onDidRenameFiles((event) =>
      agent.noteChanged(event.files.flatMap((each) => [each.oldUri, each.newUri])),
    ),
    vscode.commands.registerCommand("debugjob.pull", async () => {
      await vscode.workspace.saveAll();
      agent.touch("pull");
    }),
  );
}

function openScript(status) {
  const scripts = (status.command ?? []).filter((word) => word.endsWith(".py"));
  const script = scripts.map((word) => path.resolve(status.folder, word)).find(fs.existsSync);
  if (script && vscode.window.tabGroups.all.every((group) => !group.tabs.length))
    vscode.window.showTextDocument(vscode.Uri.file(script));
}

function passToTerminals(variables, environment) {
  for (const [name, value] of Object.entries(environment))
    if (value && value !== (variables.get(name)?.value ?? process.env[name]))
      variables.replace(name, value);
}

function statusItem(command, priority) {
  const item = vscode.window.createStatusBarItem(vscode.StatusBarAlignment.Left, priority);
  item.command = command;
  return item;
}

exports.activate = (context) => {
  followEdits(context);
  idleness.activate(context);
  breakpoints.activate(context).then(() => debugging.activate(context));
  openScript(agent.status());

  const debug = statusItem("debugjob.debug", 2);
  const edits = statusItem("debugjob.pull", 1);
  let toldAt = agent.status().message.time;
  const refresh = () => {
    const status = agent.status();
    const target = status.command ? "all ranks" : "the open file";
    debug.text = `$(debug-alt) F5: ${status.hasFinished ? "run again" : `debug ${target}`}`;
    vscode.debug.activeDebugSession ? debug.hide() : debug.show();
    edits.text = `$(cloud-download) Send ${status.edits} changed to my checkout`;
    status.edits ? edits.show() : edits.hide();
    passToTerminals(context.environmentVariableCollection, status.environment);
    if (status.message.time !== toldAt) vscode.window.showInformationMessage(status.message.text);
    toldAt = status.message.time;
    idleness.check(status);
  };
  const timer = setInterval(refresh, 500);
  context.subscriptions.push(debug, edits, { dispose: () => clearInterval(timer) });
};
