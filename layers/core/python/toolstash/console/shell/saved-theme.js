// A blocking script, so that the page is never painted in the wrong theme first.
document.documentElement.dataset.theme = localStorage.getItem("toolstash.theme") ?? "system";
