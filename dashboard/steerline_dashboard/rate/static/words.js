// All that the page says, in English and in Chinese.

const en = {
  name: "English",
  studies: "Your studies",
  allStudies: "All studies",
  signOut: "Sign out",
  simulated: "Simulated",
  instructions: "Instructions",
  source: "Source",
  prompt: "Prompt",
  targetLabel: "Wanted attribute",
  text: (side) => `Text ${side}`.trim(),
  emptyText: "(This text is empty.)",
  item: (number) => `Item ${number}`,
  rated: (count) => `${count} rated`,
  skipped: (count) => `${count} skipped`,
  left: (count) => `${count} left`,
  pace: (seconds) => `${seconds} s an item`,
  saved: "All saved",
  saving: "Saving…",
  offline: "No connection",
  unsent: (count) => `${count} kept in this browser, not yet sent`,
  back: "Back",
  forward: "Next",
  skip: "Skip",
  flag: "Flag",
  submit: "Submit",
  amend: "Save change",
  resume: "Go on",
  revert: "Drop change",
  flagReason: "What is wrong with this item?",
  flagAndSkip: "Flag and skip",
  flagAndSubmit: "Flag and submit",
  keys: "A digit answers and moves on. ↑ ↓ pick a question, and Backspace erases.",
  flagKeys: "Esc goes back to the questions, and keeps the reason.",
  wasRated: "You rated this item. You can change your answers.",
  wasSkipped: "You skipped this item. You can still rate it.",
  unanswered: "Answer the marked question first, or skip the item.",
  unsavedChange: "Save your change first, or drop it.",
  needsReason: "Write a reason first.",
  noSuchPoint: (digit) => `This question has no ${digit}.`,
  tooSoon: "That key was not used, because no item was showing.",
  cannotGoBack: "That item cannot be fetched now. Try again when the connection is back.",
  cannotStore: (reason) => `Not saved, because this browser cannot store it: ${reason}`,
  refused: (number, reason) => `Item ${number} was not saved: ${reason}`,
  loading: ["Fetching an item…", ""],
  finished: [
    "You have finished",
    "No item needs you now. You can still go back and change a rating.",
  ],
  held: [
    "Others hold the last items",
    "If they leave one, it shows here. You can also come back later.",
  ],
  unreachable: [
    "The server cannot be reached",
    "Nothing is lost. This page goes on by itself when it is back.",
  ],
  signedOut: [
    "Open your personal link",
    "Rating needs the link from the person who runs the study. If yours has stopped working, ask for a new one.",
  ],
  notInvited: [
    "This study is not open to you",
    "Open your own link again, or ask the person who runs the study.",
  ],
  noStudies: ["You have no study yet", "Ask the person who runs a study to invite you."],
};

const zh = {
  name: "中文",
  studies: "我的评测任务",
  allStudies: "全部任务",
  signOut: "退出登录",
  simulated: "模拟数据",
  instructions: "评测说明",
  source: "原文",
  prompt: "提示",
  targetLabel: "目标属性",
  text: (side) => `文本 ${side}`.trim(),
  emptyText: "（文本为空）",
  item: (number) => `第 ${number} 条`,
  rated: (count) => `已评 ${count}`,
  skipped: (count) => `跳过 ${count}`,
  left: (count) => `剩余 ${count}`,
  pace: (seconds) => `每条 ${seconds} 秒`,
  saved: "已全部保存",
  saving: "正在保存…",
  offline: "连接中断",
  unsent: (count) => `${count} 条暂存在本浏览器，尚未发送`,
  back: "上一条",
  forward: "下一条",
  skip: "跳过",
  flag: "标记",
  submit: "提交",
  amend: "保存修改",
  resume: "继续",
  revert: "放弃修改",
  flagReason: "这一条有什么问题？",
  flagAndSkip: "标记并跳过",
  flagAndSubmit: "标记并提交",
  keys: "按数字键作答并进入下一题；↑ ↓ 切换题目，退格键清除答案。",
  flagKeys: "按 Esc 返回题目，已填写的原因会保留。",
  wasRated: "这一条已评过，可以修改答案。",
  wasSkipped: "这一条已跳过，仍可以评分。",
  unanswered: "请先回答标出的题目，或跳过这一条。",
  unsavedChange: "请先保存或放弃修改。",
  needsReason: "请先填写原因。",
  noSuchPoint: (digit) => `这道题没有选项 ${digit}。`,
  tooSoon: "当时没有显示条目，刚才的按键未生效。",
  cannotGoBack: "暂时无法获取该条目，请在连接恢复后重试。",
  cannotStore: (reason) => `浏览器无法存储，本条未保存：${reason}`,
  refused: (number, reason) => `第 ${number} 条未能保存：${reason}`,
  loading: ["正在获取条目…", ""],
  finished: ["全部完成", "目前没有需要你评的条目。仍可以返回修改之前的评分。"],
  held: ["剩余条目正由他人评测", "如有条目被释放，会自动显示在这里。也可以稍后再来。"],
  unreachable: ["无法连接服务器", "数据不会丢失，连接恢复后会自动继续。"],
  signedOut: [
    "请打开你的专属链接",
    "评测需要使用任务负责人发给你的链接。如果链接已失效，请向负责人索取新链接。",
  ],
  notInvited: ["你无法参加这项任务", "请重新打开你的专属链接，或联系任务负责人。"],
  noStudies: ["暂无评测任务", "请联系任务负责人邀请你参加。"],
};

export const LANGUAGES = { en, zh };

const KEY = "steerline language";

export function language() {
  return localStorage.getItem(KEY) ?? (navigator.language.startsWith("zh") ? "zh" : "en");
}

export function setLanguage(code) {
  localStorage.setItem(KEY, code);
}

export const words = () => LANGUAGES[language()];

// A rubric's text, in the nearest language that it has.
export function translated(texts = {}) {
  return texts[language()] || texts.en || Object.values(texts).sort()[0] || "";
}

export function explained(failure) {
  const { signedOut, notInvited, unreachable } = words();
  if (!failure.shutsOut) return unreachable;
  return failure.code === "NOT_FOUND" ? notInvited : signedOut;
}

export const inRow = (...parts) => parts.filter(Boolean).join(" · ");

export function countsOf({ ratedCount, skippedCount, remainingCount, medianSeconds }) {
  const say = words();
  return inRow(
    say.rated(ratedCount.toLocaleString("en")),
    skippedCount && say.skipped(skippedCount.toLocaleString("en")),
    say.left(remainingCount.toLocaleString("en")),
    medianSeconds && say.pace(medianSeconds.toFixed(1)),
  );
}
