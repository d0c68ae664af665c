import { execSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "@playwright/test";
import { ROOT } from "./harness";

// Each case is a PATH that holds only these scripts.
const MACHINES: Record<string, Record<string, string>> = {
  "install Node.js": {},
  "Node.js is 18.19.0": { node: "echo 18.19.0", npm: "exit 0" },
  "npm failed": { node: "echo 22.0.0", npm: "exit 1" },
};

for (const [reason, programs] of Object.entries(MACHINES)) {
  test(`the build goes on without pages, and says: ${reason}`, () => {
    const folder = test.info().outputPath("machine");
    mkdirSync(folder);
    for (const [name, line] of Object.entries(programs))
      writeFileSync(`${folder}/${name}`, `#!/bin/sh\n${line}\n`, { mode: 0o755 });
    const settings = ["-DWANTED=ON", `-DWEB=${folder}`, `-DOUTPUT=${folder}/bundle.cpp`, `-DSTAMP=${folder}/stamp`];
    const cmake = execSync("command -v cmake").toString().trim();
    const outcome = spawnSync(cmake, [...settings, "-P", `${ROOT}/src/racktwin/pages/build_bundle.cmake`], {
      env: { PATH: folder },
      encoding: "utf8",
    });
    expect(outcome.status).toBe(0);
    expect(outcome.stderr).toContain("pages are missing");
    expect(outcome.stderr).toContain(reason);
    expect(readFileSync(`${folder}/bundle.cpp`, "utf8")).toContain('R"racktwin()racktwin"');
    expect(existsSync(`${folder}/stamp`)).toBe(false);
  });
}
