// F5: attaches to all ranks through the plugin or, with no command, debugs the open file.
const vscode = require("vscode");
const agent = require("./agent");

const NO_PLUGIN = "The ranks are reached through your terminal. Run: kubectl debugjob attach --ide";

async function isToRunAgain() {
  const question = "The program has ended. Run it again?";
  return Boolean(await vscode.window.showInformationMessage(question, { modal: true }, "Run again"));
}

async function configuration() {
  const status = agent.status();
  const stopOnEntry = !vscode.debug.breakpoints.some((each) => each.enabled);
  if (status.command) {
    if (!status.hasPlugin) throw new Error(NO_PLUGIN);
    if (status.hasFinished && !(await isToRunAgain())) return undefined;
    const wishes = { debugjobInPod: true, debugjobRunAgain: status.hasFinished, stopOnEntry };
    return { type: "debugjob", request: "attach", name: "All ranks", ...wishes };
  }
  const document = vscode.window.activeTextEditor?.document;
  if (document?.languageId !== "python") throw new Error("Open a Python file, and press F5 again.");
  return {
    type: "debugjob",
    request: "launch",
    name: "The open file",
    program: document.uri.fsPath,
    python: status.python,
    cwd: status.folder,
    env: status.environment,
    console: "integratedTerminal",
    subProcess: false,
    stopOnEntry,
  };
}

async function start() {
  try {
    await vscode.workspace.saveAll();
    const chosen = await configuration();
    if (chosen) await vscode.debug.startDebugging(vscode.workspace.workspaceFolders?.[0], chosen);
  } catch (error) {
    vscode.window.showErrorMessage(error.message);
  }
}

function adapterFor(session) {
  const status = agent.status();
  return session.configuration.request === "attach"
    ? new vscode.DebugAdapterNamedPipeServer(agent.socket)
    : new vscode.DebugAdapterExecutable(status.python, [status.adapter]);
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.commands.registerCommand("debugjob.debug", start),
    vscode.debug.registerDebugAdapterDescriptorFactory("debugjob", {
      createDebugAdapterDescriptor: adapterFor,
    }),
    vscode.debug.registerDebugConfigurationProvider("debugjob", {
      resolveDebugConfiguration: (_folder, given) => (given.request ? given : configuration()),
    }),
  );
  const status = agent.status();
  if (status.isPaused && status.hasPlugin) start(); // After a reload, the pause is still there.
};
