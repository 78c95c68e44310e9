// Starts `shapeful lsp` in the project's interpreter, and again when that or a setting changes.

const path = require("node:path");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;
let pending = Promise.resolve();

async function activate(context) {
  const output = vscode.window.createOutputChannel("shapeful", { log: true });
  const environments = (await vscode.extensions.getExtension("ms-python.python")?.activate())
    ?.environments;
  const restart = () => {
    pending = pending
      .then(deactivate)
      .then(() => start(environments, output))
      .catch((error) => {
        output.error(String(error));
        vscode.window.showErrorMessage(
          "shapeful could not start. Is shapeful[lsp] installed for the selected interpreter?",
        );
      });
  };
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("shapeful.restart", restart),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (event.affectsConfiguration("shapeful")) restart();
    }),
  );
  if (environments) {
    context.subscriptions.push(environments.onDidChangeActiveEnvironmentPath(restart));
  }
  restart();
}

async function interpreter(named, environments, folder) {
  if (named) {
    return folder && path.basename(named) !== named ? path.resolve(folder.uri.fsPath, named) : named;
  }
  const selected = environments?.getActiveEnvironmentPath(folder);
  return selected && (await environments.resolveEnvironment(selected))?.executable.uri?.fsPath;
}

async function start(environments, output) {
  const settings = vscode.workspace.getConfiguration("shapeful");
  const folder = vscode.workspace.workspaceFolders?.[0];
  const python = await interpreter(settings.get("python"), environments, folder);
  // With -P, a file in the project cannot stand in for a module that the server imports.
  const server = python
    ? { command: python, args: ["-P", "-m", "shapeful", "lsp"] }
    : { command: "shapeful", args: ["lsp"] };
  client = new LanguageClient("shapeful", server, {
    documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "python" })),
    initializationOptions: { python, diagnostics: settings.get("diagnostics") },
    outputChannel: output,
  });
  await client.start();
}

async function deactivate() {
  if (client?.isRunning()) await client.stop();
}

module.exports = { activate, deactivate };
