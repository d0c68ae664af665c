import js from "@eslint/js";
import ts from "typescript-eslint";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

export default ts.config({ ignores: ["test-results"] }, js.configs.recommended, ts.configs.strict, {
  files: ["src/**"],
  rules: {
    "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
    "no-restricted-properties": [
      "error",
      ...markup.map((property) => ({ property, message: "Users' text must stay text: build nodes with dom.ts." })),
    ],
  },
});
