// A night that never ran has built no page, so only the reader's clock can tell.
for (const each of document.querySelectorAll("[data-from]")) each.hidden = Date.now() / 1000 <= each.dataset.from;
for (const each of document.querySelectorAll("[data-until]")) each.hidden = Date.now() / 1000 > each.dataset.until;
