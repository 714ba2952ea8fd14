import tailwind from "@tailwindcss/vite";
import react from "@vitejs/plugin-react";
import { defineConfig } from "vitest/config";

// `npm run dev` passes these on to a running `chital serve`.
const server = { target: process.env.CHITAL_URL ?? "http://127.0.0.1:2026" };

export default defineConfig(({ mode }) => ({
  plugins: [react(), tailwind()],
  server: { proxy: { "/api": { ...server, ws: true }, "/preview": server } },
  // Nothing is inlined, since the page's policy takes fonts only as files.
  build: { assetsInlineLimit: 0, chunkSizeWarningLimit: 2000, reportCompressedSize: false },
  test: {
    include: [mode === "bench" ? "tests/bench.js" : "{src,tests}/**/*.test.*"],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    expect: { poll: { timeout: 30_000 } },
  },
}));
