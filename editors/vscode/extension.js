// Starts `shapeful lsp`, and again when an interpreter or a setting changes.

const { execFile } = require("node:child_process");
const path = require("node:path");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

// With -P, a file in the project cannot stand in for a module that the server imports.
const AS_MODULE = ["-P", "-m", "shapeful"];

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
          "shapeful could not start. Is it installed for the selected interpreter?",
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

// `folder` is a workspace folder's URI, or undefined if none is open.
async function interpreter(environments, folder) {
  const named = vscode.workspace.getConfiguration("shapeful", folder).get("python");
  if (named) {
    return folder && path.basename(named) !== named ? path.resolve(folder.fsPath, named) : named;
  }
  const selected = environments?.getActiveEnvironmentPath(folder);
  return selected && (await environments.resolveEnvironment(selected))?.executable.uri?.fsPath;
}

async function serverCommand(pythons) {
  for (const python of pythons.filter(Boolean)) {
    const probe = promisify(execFile)(python, [...AS_MODULE, "--version"]);
    if (await probe.catch(() => false)) return { command: python, args: [...AS_MODULE, "lsp"] };
  }
  return { command: "shapeful", args: ["lsp"] };
}

async function start(environments, output) {
  const folders = vscode.workspace.workspaceFolders ?? [undefined];
  const pythons = await Promise.all(folders.map((each) => interpreter(environments, each?.uri)));
  // The server asks for each folder's interpreter, also when a folder is added later.
  const configuration = ({ items }) =>
    Promise.all(
      items.map(async ({ scopeUri }) => ({
        python: await interpreter(environments, vscode.Uri.parse(scopeUri)),
      })),
    );
  client = new LanguageClient("shapeful", await serverCommand(pythons), {
    documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "python" })),
    initializationOptions: {
      python: await interpreter(environments, undefined),
      diagnostics: vscode.workspace.getConfiguration("shapeful").get("diagnostics"),
    },
    middleware: { workspace: { configuration } },
    outputChannel: output,
  });
  await client.start();
}

async function deactivate() {
  if (client?.isRunning()) await client.stop();
}

module.exports = { activate, deactivate };
