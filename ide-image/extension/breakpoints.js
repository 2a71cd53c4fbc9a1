// VS Code keeps breakpoints in the browser, by address. A copy goes with the settings.
const fs = require("fs");
const path = require("path");
const vscode = require("vscode");
const agent = require("./agent");

const inFiles = () => vscode.debug.breakpoints.filter((each) => each.location);
const placeOf = ({ location }) => ({ file: location.uri.fsPath, line: location.range.start.line });

function restore(file) {
  const known = new Set(inFiles().map((each) => JSON.stringify(placeOf(each))));
  const stored = JSON.parse(fs.readFileSync(file, "utf8")).breakpoints;
  vscode.debug.addBreakpoints(
    stored
      .filter(({ file, line }) => !known.has(JSON.stringify({ file, line })) && fs.existsSync(file))
      .map(
        (each) =>
          new vscode.SourceBreakpoint(
            new vscode.Location(vscode.Uri.file(each.file), new vscode.Position(each.line, 0)),
            each.enabled,
            each.condition,
            each.hitCondition,
            each.logMessage,
          ),
      ),
  );
}

function save(file) {
  const breakpoints = inFiles().map((each) => {
    const { enabled, condition, hitCondition, logMessage } = each;
    return { ...placeOf(each), enabled, condition, hitCondition, logMessage };
  });
  fs.writeFileSync(file, JSON.stringify({ format: "debugjob-breakpoints-1", breakpoints }));
}

exports.activate = async (context) => {
  const file = path.join(agent.status().data, "debugjob-breakpoints.json");
  // The first read asks the window for the breakpoints that it has, and they come a moment later.
  inFiles();
  await vscode.commands.getCommands();
  try {
    restore(file);
  } catch {
    // There are none yet.
  }
  if (inFiles().length) save(file); // Some may have been set while we waited.
  context.subscriptions.push(vscode.debug.onDidChangeBreakpoints(() => save(file)));
};
