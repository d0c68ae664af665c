import { readFileSync } from "node:fs";
import { defineConfig, type Plugin } from "vite";

// The licences of the bundled packages ask that their notices travel with every copy.
function notices(moduleIds: string[]): string {
  const folders = moduleIds.flatMap((id) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0] ?? []);
  const texts = [...new Set(folders)].sort().map((folder) => readFileSync(`${folder}/LICENSE`, "utf8").trim());
  return [...new Set(texts)].join("\n\n").replaceAll("--", "- -");
}

// Moves the script and the styles into the page, so that it is one file.
function inline(): Plugin {
  return {
    name: "inline",
    transformIndexHtml: {
      order: "post",
      handler(html, { bundle = {}, chunk }): string {
        if (!chunk) throw new Error("the page has no script to inline");
        const sheet = Object.values(bundle).find((file) => file.fileName.endsWith(".css"));
        const styles = sheet?.type === "asset" ? Buffer.from(sheet.source).toString() : "";
        const script = chunk.code.replace(/<(?=\/script|!--)/gi, "\\x3C");
        const modules = chunk.moduleIds.filter((id) => (chunk.modules[id]?.renderedLength ?? 0) > 0);
        return html
          .replace(/<link rel="stylesheet"[^>]*>/, () => `<style>${styles}</style>`)
          .replace(/<script type="module"[^>]*><\/script>/, "")
          .replace(
            "</body>",
            () => `<script type="module">${script}</script>\n<!--\n${notices(modules)}\n-->\n</body>`,
          );
      },
    },
  };
}

export default defineConfig({
  plugins: [inline()],
  build: {
    outDir: "../build/src/racktwin/pages/html",
    emptyOutDir: true,
    modulePreload: false,
    reportCompressedSize: false,
  },
});
