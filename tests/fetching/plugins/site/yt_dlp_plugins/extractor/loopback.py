"""Teaches the real yt-dlp the tests' site. Only YouTube's own extractor would otherwise give a heatmap."""

from yt_dlp.extractor.common import InfoExtractor


class LoopbackIE(InfoExtractor):
    _VALID_URL = r"http://127\.0\.0\.1:\d+/(?:watch|list)/(?P<id>[\w-]+)"

    def _real_extract(self, url):
        page = self._download_json(url, self._match_id(url))
        if "links" in page:
            return self.playlist_result([self.url_result(link, LoopbackIE) for link in page["links"]], "list")
        return page
