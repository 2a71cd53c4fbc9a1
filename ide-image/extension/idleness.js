// Tells the agent when a person is at work, and warns them before it ends the IDE.
const vscode = require("vscode");
const agent = require("./agent");

const STEPS = ["continue", "next", "stepIn", "stepOut", "pause", "restart", "attach", "launch"];
// VS Code calls a window active for about a minute after its last key or click.
const ACTIVE_SECONDS = 65;

let warnedOf = null;

const noteActivity = () => agent.touch("activity");

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.workspace.onDidChangeTextDocument((event) => event.document.isDirty && noteActivity()),
    vscode.window.onDidChangeTextEditorSelection((event) => event.kind && noteActivity()),
    vscode.window.onDidStartTerminalShellExecution(noteActivity),
    vscode.debug.registerDebugAdapterTrackerFactory("*", {
      createDebugAdapterTracker: () => ({
        onWillReceiveMessage: (message) => STEPS.includes(message.command) && noteActivity(),
      }),
    }),
  );
};

exports.check = async (status) => {
  if (vscode.window.state.active) agent.touch("activity", ACTIVE_SECONDS);
  if (!status.endsAt || status.endsAt === warnedOf) return;
  warnedOf = status.endsAt;
  const seconds = Math.max(Math.round(status.endsAt - Date.now() / 1000), 0);
  const left = seconds > 90 ? `${Math.round(seconds / 60)} minutes` : `${seconds} seconds`;
  const warning = `This IDE is idle, and ends in ${left}. Your edits are kept.`;
  if (await vscode.window.showWarningMessage(warning, "Keep working")) noteActivity();
};
